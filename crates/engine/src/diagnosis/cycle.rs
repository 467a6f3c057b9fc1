//! Finds ranks that wait for each other in a circle.

/// A cycle of the graph in which node `n` has edges to `edges[n]`, from its lowest node on. Empty if there is none.
pub(super) fn find(edges: &[Vec<usize>]) -> Vec<usize> {
    // By node: how many of its edges have been followed.
    let mut followed = vec![0; edges.len()];
    let mut is_on_path = vec![false; edges.len()];
    for start in 0..edges.len() {
        let mut path = vec![start];
        while let Some(&node) = path.last() {
            let next = edges[node].get(followed[node]).copied();
            followed[node] += 1;
            is_on_path[node] = next.is_some();
            match next {
                None => drop(path.pop()),
                Some(next) if !is_on_path[next] => path.push(next),
                Some(next) => {
                    let mut cycle = path.split_off(path.iter().position(|&node| node == next).expect("it is there"));
                    let lowest = (0..cycle.len()).min_by_key(|&place| cycle[place]).unwrap_or(0);
                    cycle.rotate_left(lowest);
                    return cycle;
                }
            }
        }
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// The model: striking out nodes that wait for nobody leaves some exactly if there is a cycle.
    fn has_cycle(edges: &[Vec<usize>]) -> bool {
        let mut is_left = vec![true; edges.len()];
        for _ in edges {
            is_left = edges.iter().map(|targets| targets.iter().any(|&target| is_left[target])).collect();
        }
        is_left.contains(&true)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(500))]

        #[test]
        fn a_cycle_is_found_exactly_if_there_is_one(edges in (1..9usize).prop_flat_map(|n| vec(vec(0..n, 0..3), n))) {
            let cycle = find(&edges);
            prop_assert_eq!(!cycle.is_empty(), has_cycle(&edges));
            prop_assert_eq!(cycle.first(), cycle.iter().min());
            for (place, &node) in cycle.iter().enumerate() {
                prop_assert!(edges[node].contains(&cycle[(place + 1) % cycle.len()]));
            }
        }
    }

    #[test]
    fn a_long_ring_needs_no_deep_stack() {
        let edges = Vec::from_iter((0..100_000).map(|node| vec![(node + 1) % 100_000]));
        assert_eq!(find(&edges).len(), 100_000);
    }
}
