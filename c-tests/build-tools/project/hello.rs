//! All ranks meet, and rank 0 prints how many they are and the library's version.

use mpi::collective::SystemOperation;
use mpi::traits::*;

fn main() {
    let universe = mpi::initialize().unwrap();
    let (world, mut ranks) = (universe.world(), 0);
    world.all_reduce_into(&1, &mut ranks, SystemOperation::sum());
    if world.rank() == 0 {
        println!("{ranks} ranks on {}", mpi::environment::library_version().unwrap());
    }
}
