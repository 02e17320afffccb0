// SPDX-License-Identifier: GPL-2.0

//! What is known of the value of a register, whichever way the code got there.

use super::types::Type;

/// Few registers are several variables at once.
const MOST_VIEWS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Base {
    Zero,
    /// Where the program is loaded.
    Program,
    /// The canonical frame address.
    Frame,
    Object(&'static Type),
}

/// The value is `base + offset + stride * n`, for some integer `n`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct View {
    pub(super) base: Base,
    pub(super) offset: i64,
    pub(super) stride: i64,
    /// Views with the same one have the same `n`. Compilers multiply by 7 as `8 * n - n`.
    n: Option<u64>,
    /// The field that the pointer was loaded from.
    pub(super) label: Option<&'static str>,
}

const ANY_NUMBER: View = View {
    stride: 1,
    ..View::at(Base::Zero, 0)
};

fn gcd(a: i64, b: i64) -> i64 {
    match b {
        0 => a.checked_abs().unwrap_or(1),
        _ => gcd(b, a.wrapping_rem(b)),
    }
}

impl View {
    pub(super) const fn at(base: Base, offset: i64) -> Self {
        Self {
            base,
            offset,
            stride: 0,
            n: None,
            label: None,
        }
    }

    pub(super) fn labelled(self, label: Option<&'static str>) -> Self {
        Self { label, ..self }
    }

    fn plus(self, number: Self) -> Self {
        let (stride, n) = match (self.stride, number.stride) {
            (_, 0) => (self.stride, self.n),
            (0, _) => (number.stride, number.n),
            (a, b) if self.n.is_some() && self.n == number.n => (a.wrapping_add(b), self.n),
            (a, b) => (gcd(a, b), None),
        };
        Self {
            offset: self.offset.wrapping_add(number.offset),
            stride,
            n,
            ..self
        }
    }

    /// Covers both, which have one base.
    fn or(self, other: Self) -> Self {
        if self == other {
            return self;
        }
        let distance = self.offset.wrapping_sub(other.offset);
        Self {
            stride: gcd(gcd(self.stride, other.stride), distance),
            n: None,
            label: self.label.filter(|_| self.label == other.label),
            ..self
        }
    }
}

/// Views that all hold: of pointers, or else one of a number. With none, it can be anything.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Value(Vec<View>);

impl From<View> for Value {
    fn from(view: View) -> Self {
        Self(vec![view])
    }
}

impl Value {
    pub(super) fn constant(number: i64) -> Self {
        View::at(Base::Zero, number).into()
    }

    pub(super) fn multiple_of(stride: i64) -> Self {
        View {
            stride,
            ..ANY_NUMBER
        }
        .into()
    }

    pub(super) fn views(&self) -> &[View] {
        &self.0
    }

    pub(super) fn is_pointer(&self) -> bool {
        self.0.iter().any(|view| view.base != Base::Zero)
    }

    /// How far it lies above `base`, if that is a constant.
    pub(super) fn above(&self, base: Base) -> Option<i64> {
        let is_exact = |view: &&View| view.base == base && view.stride == 0;
        Some(self.0.iter().find(is_exact)?.offset)
    }

    fn number(&self) -> View {
        match self.0[..] {
            [number] if number.base == Base::Zero => number,
            _ => ANY_NUMBER,
        }
    }

    /// What is left of it in 32 bits.
    pub(super) fn narrowed(&self) -> Self {
        self.number().into()
    }

    /// Lets the values that are computed from this one be related. `n` is used nowhere else.
    pub(super) fn identify(&mut self, n: u64) {
        let number = self.number();
        if !self.is_pointer() && number.stride != 0 && number.n.is_none() {
            *self = View {
                n: Some(n),
                ..number
            }
            .into();
        }
    }

    pub(super) fn plus(&self, other: &Self) -> Self {
        match (self.is_pointer(), other.is_pointer()) {
            (true, true) => Self::default(),
            (true, false) => Self(
                self.0
                    .iter()
                    .map(|view| view.plus(other.number()))
                    .collect(),
            ),
            (false, true) => other.plus(self),
            (false, false) => self.number().plus(other.number()).into(),
        }
    }

    pub(super) fn minus(&self, other: &Self) -> Self {
        // What could be a pointer may leave a mere distance.
        match self.is_pointer() && other.number().stride == 1 {
            true => Self::default(),
            false => self.plus(&other.times(-1)),
        }
    }

    pub(super) fn times(&self, factor: i64) -> Self {
        let number = self.number();
        match (factor, number.stride.checked_mul(factor)) {
            (1, _) => self.clone(),
            (_, None) => Self::default(),
            (_, Some(stride)) => Self::from(View {
                offset: number.offset.wrapping_mul(factor),
                stride,
                ..number
            }),
        }
    }

    /// What holds for both. A null pointer is never followed, so it can be of any type.
    pub(super) fn or(&self, other: &Self) -> Self {
        let is_null = |value: &Self| value.above(Base::Zero) == Some(0);
        if self == other || self.is_pointer() && is_null(other) {
            return self.clone();
        } else if other.is_pointer() && is_null(self) {
            return other.clone();
        }
        let common = self.0.iter().filter_map(|view| {
            let alike = other.0.iter().filter(|other| other.base == view.base);
            Some(view.or(*alike.min_by_key(|other| other.offset != view.offset)?))
        });
        Self(common.collect())
    }

    /// Takes in the pointer variables that are in the register. They overrule what was inferred of
    /// their types.
    pub(super) fn declare(&mut self, declared: impl Iterator<Item = View>) {
        let mut views = Vec::new();
        for view in declared {
            let inferred = self.0.iter().find(|old| old.base == view.base);
            let view = view.labelled(inferred.and_then(|old| old.label));
            views.extend((!views.contains(&view)).then_some(view));
        }
        if !views.is_empty() {
            let is_new = |old: &View| views.iter().all(|view| view.base != old.base);
            self.0.retain(|old| old.base != Base::Zero && is_new(old));
            self.0.splice(..0, views);
            self.0.truncate(MOST_VIEWS);
        }
    }

    /// For an integer variable. What was added to get it says nothing of what it indexes.
    pub(super) fn declare_integer(&mut self) {
        let number = self.number();
        if number.stride != 0 && number.offset != 0 {
            *self = Self::multiple_of(gcd(number.stride, number.offset));
        }
    }
}
