//! The MPI functions that rexec wraps.

mod table;

use super::{FUNCTIONS, FunctionId};
use crate::stored::schema::Category;

impl FunctionId {
    /// Programs call these in loops until one finds something.
    pub fn polls(self) -> bool {
        // Any libfabric transfer may ask to be tried again.
        let is_fabric =
            FUNCTIONS.get(usize::from(self.0)).is_some_and(|it| it.1 == Category::Fabric);
        is_fabric
            || matches!(
                self,
                Self::MPI_Test
                    | Self::MPI_Testany
                    | Self::MPI_Testall
                    | Self::MPI_Testsome
                    | Self::MPI_Iprobe
                    | Self::MPI_Improbe
                    | Self::MPI_Parrived
                    | Self::MPI_Win_test
                    | Self::MPI_Request_get_status
                    | Self::MPI_Request_get_status_any
                    | Self::MPI_Request_get_status_all
                    | Self::MPI_Request_get_status_some
            )
    }
}
