// SPDX-License-Identifier: GPL-2.0

//! As in `fields.c`.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub struct Place {
    next: Option<Box<Place>>,
    height: u64,
    visits: AtomicU64,
}

#[no_mangle]
#[inline(never)]
fn second(place: &Place) -> u64 /* fields::Place.next fields::Place.height */ {
    place.next.as_ref().map_or(0, |next| next.height)
}

#[no_mangle]
#[inline(never)]
fn element(places: &[Place], index: usize) -> u64 /* fields::Place.height */ {
    places.get(index).map_or(0, |place| place.height)
}

#[no_mangle]
#[inline(never)]
fn atomic(place: &Place) -> u64 /* fields::Place.visits */ {
    place.visits.fetch_add(1, Relaxed) // the user's line
}

#[no_mangle]
#[inline(never)]
fn unrolled(places: &[Place]) -> u64 /* fields::Place.height */ {
    places.iter().fold(0, |sum, place| sum * 3 + place.height) // in a closure
}

fn main() {
    black_box([
        second as *const (),
        element as _,
        atomic as _,
        unrolled as _,
    ]);
}
