//! Which handle names which predefined reduction operation.

use skein_engine::base::handle::Ref;
use skein_engine::op::{Builtin, Op};

use super::handle::Names;
use crate::flavor::*;

macro_rules! codes {
    ($($builtin:ident $code:ident,)*) => {
        impl Names for MPI_Op {
            type Object = Op;

            #[inline(always)]
            fn predefined(code: u32) -> Option<&'static Ref<Op>> {
                Some(Op::predefined(match code {
                    $($code => Builtin::$builtin,)*
                    _ => return None,
                }))
            }

            fn predefined_code(op: &Ref<Op>) -> Option<u32> {
                op.builtin().map(|builtin| match builtin {
                    $(Builtin::$builtin => $code,)*
                })
            }
        }
    };
}

codes! {
    Max MPI_MAX, Min MPI_MIN, Sum MPI_SUM, Prod MPI_PROD, Land MPI_LAND, Band MPI_BAND, Lor MPI_LOR, Bor MPI_BOR,
    Lxor MPI_LXOR, Bxor MPI_BXOR, Minloc MPI_MINLOC, Maxloc MPI_MAXLOC, Replace MPI_REPLACE, NoOp MPI_NO_OP,
}
