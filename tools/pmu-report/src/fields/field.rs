// SPDX-License-Identifier: GPL-2.0

//! The name of what an access touches.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use super::paths::{Step, Touched};
use super::types::{is_library, Member, Shape, Type};

/// The most members that a name lists.
const LISTED: usize = 3;

pub(crate) struct Field {
    /// Such as `place.y`, `table.buckets[]` or a variable's name.
    pub(crate) name: String,
    pub(crate) type_name: String,
    pub(crate) offset: u64,
    /// The structure, and the one of its flat members that is the field or contains it.
    pub(crate) member: Option<(&'static Type, (u64, &'static Member))>,
}

impl Field {
    pub(super) fn new(touched: &Touched) -> Self {
        let (first, others) = (&touched.paths[0], &touched.paths[1..]);
        let is_shared = |&(at, step): &(usize, &Step)| {
            others.iter().all(|path| path.steps.get(at) == Some(step))
        };
        let shared = first.steps.iter().enumerate().take_while(is_shared).count();

        // A container's node is of less interest than the user's structure in it.
        let own = (first.steps.iter().take(shared + 1)).position(|step| !is_library(&step.0.name));
        let Some(root) = own.or((!first.steps.is_empty() && !touched.is_variable).then_some(0))
        else {
            let ty = first.steps.first().map_or(first.leaf, |step| step.0);
            let brackets = if touched.is_element { "[]" } else { "" };
            return Self {
                name: format!("{}{brackets}", touched.label.unwrap_or(&ty.name)),
                type_name: ty.name.clone(),
                offset: 0,
                member: None,
            };
        };

        let record = first.steps[root].0;
        let type_name = match (&*record.name, touched.label) {
            ("", label) => label.unwrap_or("(anonymous)"),
            (name, _) => name,
        };
        let (mut name, mut offset) = (type_name.to_owned(), 0u64);
        for (at, step) in first.steps.iter().enumerate().skip(root) {
            if own.is_some() && is_library(&step.0.name) && name != type_name {
                break;
            }
            offset = offset.saturating_add(step.member().offset);
            if at == shared {
                name += &alternatives(touched, at);
                break;
            }
            name += &part(step).map_or(String::new(), |part| format!(".{part}"));
        }
        Self {
            name,
            type_name: type_name.into(),
            offset,
            member: flat_member(&first.steps[root..]).map(|member| (record, member)),
        }
    }

    /// The structure that it is part of, or else itself.
    pub(crate) fn whole(&self) -> &str {
        match self.member {
            Some(_) => &self.type_name,
            None => &self.name,
        }
    }

    /// Whether its name means something to the program's author.
    pub(crate) fn is_own(&self) -> bool {
        !is_library(&self.name) && self.name.strip_suffix("[]") != Some(&self.type_name)
    }

    fn key(&self) -> (&str, &str, u64, Option<u64>) {
        let size = self.member.and_then(|(record, _)| record.size);
        (&self.name, &self.type_name, self.offset, size)
    }
}

fn flat_member(steps: &[Step]) -> Option<(u64, &'static Member)> {
    let mut offset = 0u64;
    steps.iter().map(|step| step.member()).find_map(|member| {
        offset = offset.saturating_add(member.offset);
        (!member.is_group()).then_some((offset, member))
    })
}

fn part(step: &Step) -> Option<String> {
    let member = step.member();
    let is_array = matches!(member.ty.shape, Shape::Array(_));
    Some(member.name?.to_owned() + if is_array { "[]" } else { "" })
}

/// Such as `.{x|y}`, for the paths that part at this step.
fn alternatives(touched: &Touched, at: usize) -> String {
    let names = (touched.paths.iter()).filter_map(|path| path.steps.iter().skip(at).find_map(part));
    let mut names: Vec<_> = names.collect();
    names.dedup();
    match &names[..] {
        [] => String::new(),
        [only] => format!(".{only}"),
        [first, .., last] if names.len() > LISTED => format!(".{{{first}|...|{last}}}"),
        _ => format!(".{{{}}}", names.join("|")),
    }
}

/// Each unit and each program has its own copy of a type.
impl Ord for Field {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Field {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.key() == other.key()
    }
}

impl Eq for Field {}

impl Hash for Field {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
