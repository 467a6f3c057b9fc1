//! Collectives on intercommunicators (MPI 4.1 §6.2.2). Data that is reduced or replicated crosses between the groups
//! once, through their ranks 0; the rest goes straight to its rank.

use super::{Root, Shape, WINDOW, allgather, alltoall, barrier, bcast, gather, reduce};
use crate::coll::schedule::{Builder, Member, Region, Span};
use crate::coll::select::Collective;

const OTHER_LEADER: Member = Member::Remote(0);

pub fn plan(plan: &mut Builder, shape: &Shape) {
    let (rank, size) = plan.rank_and_size();
    let (send, receive) = (shape.send_side(), shape.receive_side());
    match (shape.collective, shape.root) {
        (_, Root::Bystander) => {}
        (Collective::Barrier, _) => barrier::tree(plan),

        (Collective::Bcast, Root::Caller) => plan.send_to(OTHER_LEADER, receive.block(0)),
        (Collective::Bcast, Root::Rank(root)) => spread(plan, Member::Remote(root), receive.block(0)),

        (Collective::Reduce, Root::Caller) => plan.receive_from(OTHER_LEADER, receive.block(0)),
        (Collective::Reduce, Root::Rank(root)) => send_reduced(plan, send.block(0), Member::Remote(root)),

        (Collective::Gather | Collective::Gatherv, Root::Caller) => gather::collect(plan, Span::EMPTY, receive),
        (Collective::Gather | Collective::Gatherv, Root::Rank(root)) => {
            plan.send_to(Member::Remote(root), send.block(0))
        }
        (Collective::Scatter | Collective::Scatterv, Root::Caller) => gather::distribute(plan, send, Span::EMPTY),
        (Collective::Scatter | Collective::Scatterv, Root::Rank(root)) => {
            plan.receive_from(Member::Remote(root), receive.block(0))
        }

        (Collective::Allreduce, _) => {
            send_reduced(plan, send.block(0), OTHER_LEADER);
            spread(plan, OTHER_LEADER, receive.block(0));
        }
        (Collective::ReduceScatter, _) => {
            let (input, offsets) = (send.block(0), shape.receive.offsets(size));
            send_reduced(plan, input, OTHER_LEADER);
            let mut result = Span::EMPTY;
            if rank == 0 {
                result = plan.scratch(input.len);
                plan.receive_from(OTHER_LEADER, result);
                plan.await_receives();
            }
            let output = Span::new(Region::Receive, shape.receive.of(rank));
            gather::scatter_tree(plan, result, output, 0, |rank| offsets[rank]);
        }
        (Collective::Allgather, _) => {
            let ours = if rank == 0 { plan.scratch(size * send.block(0).len) } else { Span::EMPTY };
            gather::gather_tree(plan, send.block(0), ours, 0, |rank| rank * send.block(0).len);
            if rank == 0 {
                plan.await_receives();
                plan.send_to(OTHER_LEADER, ours);
            }
            spread(plan, OTHER_LEADER, receive.all(plan.partners()));
        }
        (Collective::Allgatherv, _) => allgather::direct(plan, send.block(0), receive),
        (Collective::Alltoall | Collective::Alltoallv, _) => alltoall::direct(plan, WINDOW, send, receive),
        (Collective::Scan | Collective::Exscan | Collective::NeighborAllgather | Collective::NeighborAlltoall, _) => {
            unreachable!("refused on an intercommunicator")
        }
    }
}

/// Reduces within the group, whose rank 0 sends the result.
fn send_reduced(plan: &mut Builder, input: Span, to: Member) {
    let result = (plan.place.rank == 0).then(|| plan.scratch(input.len));
    reduce::tree(plan, input, result, 0);
    if let Some(result) = result {
        plan.send_to(to, result);
    }
}

/// Rank 0 receives `data` and broadcasts it within the group.
fn spread(plan: &mut Builder, from: Member, data: Span) {
    if plan.place.rank == 0 {
        plan.receive_from(from, data);
        plan.await_receives();
    }
    bcast::tree(plan, data, 0);
}
