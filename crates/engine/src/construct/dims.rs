//! `MPI_Dims_create` (MPI 4.1 §8.5.2): the most even way to write a number as a product.
//!
//! The best factors are those whose largest and smallest differ least. Among equals, the smallest factor is as large
//! as it can be, then the next, and so on.

use std::iter;

use crate::base::error::Result;
use crate::error;

/// Replaces the zeros among `dims` so that the product is `nodes`.
pub fn fill(nodes: i32, dims: &mut [i32]) -> Result {
    if nodes < 1 {
        return Err(error!(Dims, "nnodes is {nodes}, but must be positive"));
    }
    let mut rest = nodes;
    for (index, &len) in dims.iter().enumerate().filter(|(_, len)| **len != 0) {
        if len < 0 {
            return Err(error!(Dims, "dims[{index}] is {len}, but must not be negative"));
        } else if rest % len != 0 {
            return Err(error!(
                Dims,
                "nnodes is {nodes}, which the dimensions up to dims[{index}], {len}, do not divide"
            ));
        }
        rest /= len;
    }
    let free = dims.iter().filter(|&&len| len == 0).count();
    if free == 0 && rest != 1 {
        return Err(error!(Dims, "nnodes is {nodes}, but all of dims is fixed and its product is {}", nodes / rest));
    }
    let factors = balanced(rest as u64, free).into_iter().rev().chain(iter::repeat(1));
    dims.iter_mut().filter(|len| **len == 0).zip(factors).for_each(|(len, factor)| *len = factor as i32);
    Ok(())
}

/// The best `count` factors of `number` in rising order, without those that are 1.
fn balanced(number: u64, count: usize) -> Vec<u64> {
    let primes = prime_factors(number);
    if primes.len() <= count {
        return primes;
    }
    let mut divisors: Vec<u64> = vec![1];
    for equal in primes.chunk_by(PartialEq::eq) {
        let powers = |divisor| (0..=equal.len() as u32).map(move |exponent| divisor * equal[0].pow(exponent));
        divisors = divisors.into_iter().flat_map(powers).collect();
    }
    divisors.sort_unstable();
    let largest_prime = primes[primes.len() - 1];
    let mut search = Search { largest_prime, chosen: Vec::new(), best: Vec::new(), spread: number };
    search.extend(number, count as u32, &divisors[1..]);
    search.best
}

/// In rising order, each as often as it divides.
fn prime_factors(mut number: u64) -> Vec<u64> {
    let (mut primes, mut candidate) = (Vec::new(), 2);
    while candidate * candidate <= number {
        if number.is_multiple_of(candidate) {
            primes.push(candidate);
            number /= candidate;
        } else {
            candidate += 1;
        }
    }
    primes.extend((number > 1).then_some(number));
    primes
}

/// Chooses factors from the smallest on and tries large ones first, so that of two equal results the first is better.
struct Search {
    largest_prime: u64,
    chosen: Vec<u64>,
    best: Vec<u64>,
    /// That of `best`.
    spread: u64,
}

impl Search {
    /// Tries the ways to write `rest` as `count` of the `candidates`, which are its divisors from the last choice on.
    fn extend(&mut self, rest: u64, count: u32, candidates: &[u64]) {
        if count == 1 {
            self.best = [&self.chosen[..], &[rest]].concat();
            self.spread = rest - self.best[0];
            return;
        }
        let usable = candidates.partition_point(|factor| factor.saturating_pow(count) <= rest);
        for (index, &factor) in candidates[..usable].iter().enumerate().rev() {
            let rest = rest / factor;
            // An improvement has no factor above this, and a smaller choice here would only make that harder.
            let most = self.chosen.first().unwrap_or(&factor) + self.spread.saturating_sub(1);
            if self.spread == 0 || most < self.largest_prime || most.saturating_pow(count - 1) < rest {
                return;
            }
            let candidates: Vec<_> =
                candidates[index..].iter().copied().filter(|&next| rest.is_multiple_of(next)).collect();
            self.chosen.push(factor);
            self.extend(rest, count - 1, &candidates);
            self.chosen.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use super::*;

    fn filled(nodes: i32, mut dims: Vec<i32>) -> Option<Vec<i32>> {
        fill(nodes, &mut dims).ok().map(|()| dims)
    }

    /// Every rising list of `count` factors from `least` on.
    fn all_products(number: i32, count: usize, least: i32) -> Vec<Vec<i32>> {
        if count == 0 {
            return if number == 1 { vec![vec![]] } else { vec![] };
        }
        let with = |first| {
            all_products(number / first, count - 1, first).into_iter().map(move |rest| [vec![first], rest].concat())
        };
        (least..=number).filter(|first| number % first == 0).flat_map(with).collect()
    }

    #[test]
    fn the_result_is_the_best_of_all_products() {
        for (nodes, count) in (1..=1500).chain([117_936]).flat_map(|nodes| (1..=5).map(move |count| (nodes, count))) {
            let products = all_products(nodes, count, 1).into_iter();
            let mut best = products.min_by_key(|dims| (dims[count - 1] - dims[0], Reverse(dims.clone()))).unwrap();
            best.reverse();
            assert_eq!(filled(nodes, vec![0; count]).unwrap(), best);
        }
    }

    #[test]
    fn numbers_with_the_most_divisors_or_none_are_factored() {
        for nodes in [2_095_133_040, 1_741_824_000, 2_090_188_800, 1 << 30, i32::MAX] {
            for count in (1..=32).chain([100_000]) {
                assert_eq!(filled(nodes, vec![0; count]).unwrap().iter().product::<i32>(), nodes);
            }
        }
    }

    #[test]
    fn fixed_dimensions_stay_and_must_fit() {
        assert_eq!(filled(24, vec![0, 2, 0]), Some(vec![4, 2, 3]));
        assert_eq!(filled(1, vec![]), Some(vec![]));
        for (nodes, dims) in [(7, vec![0, 3]), (6, vec![3, 1]), (6, vec![-1, 0]), (0, vec![0]), (2, vec![])] {
            assert_eq!(filled(nodes, dims), None);
        }
    }
}
