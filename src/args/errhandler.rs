//! Error handlers' handles.

use skein_engine::base::errhandler::Errhandler;
use skein_engine::base::handle::Ref;

use super::handle::Names;
use crate::flavor::*;

impl Names for MPI_Errhandler {
    type Object = Errhandler;

    fn predefined(code: u32) -> Option<&'static Ref<Errhandler>> {
        match code {
            MPI_ERRORS_ARE_FATAL => Some(Errhandler::fatal()),
            MPI_ERRORS_ABORT => Some(Errhandler::abort()),
            MPI_ERRORS_RETURN => Some(Errhandler::returning()),
            // MPICH's C++ library throws when a call returns an error code.
            #[cfg(flavor = "mpich")]
            MPIR_ERRORS_THROW_EXCEPTIONS => Some(throwing()),
            #[cfg(flavor = "openmpi")]
            ERRORS_THROW_EXCEPTIONS => Some(crate::calls::openmpi_cxx::throwing()),
            _ => None,
        }
    }

    fn predefined_code(handler: &Ref<Errhandler>) -> Option<u32> {
        match **handler {
            #[cfg(flavor = "mpich")]
            _ if handler.same(throwing()) => Some(MPIR_ERRORS_THROW_EXCEPTIONS),
            #[cfg(flavor = "openmpi")]
            _ if handler.same(crate::calls::openmpi_cxx::throwing()) => Some(ERRORS_THROW_EXCEPTIONS),
            Errhandler::Fatal => Some(MPI_ERRORS_ARE_FATAL),
            Errhandler::Abort => Some(MPI_ERRORS_ABORT),
            Errhandler::Return => Some(MPI_ERRORS_RETURN),
            Errhandler::User { .. } => None,
        }
    }
}

#[cfg(flavor = "mpich")]
fn throwing() -> &'static Ref<Errhandler> {
    static THROWING: std::sync::OnceLock<Ref<Errhandler>> = std::sync::OnceLock::new();
    THROWING.get_or_init(|| Ref::predefined(Errhandler::Return))
}
