//! The strongly connected components of a directed graph.

/// Groups the nodes `0..successors.len()` into components, each after all those that it leads to.
///
/// This is Kosaraju's method, with explicit stacks, as a graph may be deeper than the call stack.
pub fn components(successors: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut predecessors = vec![Vec::new(); successors.len()];
    for (node, targets) in successors.iter().enumerate() {
        targets.iter().for_each(|&target| predecessors[target].push(node));
    }
    let mut seen = vec![false; successors.len()];
    let order: Vec<usize> =
        (0..seen.len()).flat_map(|node| visit(node, &predecessors, &mut seen)).collect();
    seen.fill(false);
    let components = order.into_iter().rev().map(|node| visit(node, successors, &mut seen));
    components.filter(|component| !component.is_empty()).collect()
}

/// The nodes not yet seen that `start` leads to, each after those first reached through it.
pub fn visit(start: usize, edges: &[Vec<usize>], seen: &mut [bool]) -> Vec<usize> {
    let (mut finished, mut path) = (Vec::new(), Vec::new());
    if !std::mem::replace(&mut seen[start], true) {
        path.push((start, edges[start].iter()));
    }
    while let Some((node, targets)) = path.last_mut() {
        match targets.find(|&&target| !std::mem::replace(&mut seen[target], true)) {
            Some(&target) => path.push((target, edges[target].iter())),
            None => {
                finished.push(*node);
                path.pop();
            }
        }
    }
    finished
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_share_a_component_exactly_if_each_leads_to_the_other() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut targets = |_| (0..random.usize(..3)).map(|_| random.usize(..8)).collect();
            let graph: Vec<Vec<usize>> = (0..8).map(&mut targets).collect();
            let found = components(&graph);
            let rank = |node| found.iter().position(|it| it.contains(&node)).unwrap();
            let leads = |from, to| visit(from, &graph, &mut [false; 8]).contains(&to);
            for (from, to) in (0..64).map(|pair| (pair / 8, pair % 8)) {
                assert_eq!(rank(from) == rank(to), leads(from, to) && leads(to, from));
                assert!(!leads(from, to) || rank(to) <= rank(from));
            }
        }
    }
}
