// SPDX-License-Identifier: GPL-2.0

//! The registers of one op sample.

use crate::{
    hw::Data,
    regs::{
        OpData,
        OpData2,
        OpData3, //
    }, //
};

macro_rules! snapshot {
    ($($name:ident: $type:ty = $register:ident;)*) => {
        /// Reads each register the first time that it is wanted, since a read costs as much as
        /// dozens of instructions. The values hold until the sampler is re-armed.
        #[derive(Default)]
        pub(super) struct Snapshot {
            $($name: Option<u64>,)*
        }

        impl Snapshot {$(
            #[inline(always)]
            pub(super) fn $name(&mut self) -> $type {
                (*self.$name.get_or_insert_with(|| Data::$register.read())).into()
            }
        )*}
    };
}

snapshot! {
    ip: u64 = OpAddress;
    data: OpData = Op;
    data2: OpData2 = Op2;
    data3: OpData3 = Op3;
    address: u64 = AccessAddress;
    physical: u64 = AccessPhysical;
}
