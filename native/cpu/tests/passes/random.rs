use crate::generator::Generator;

#[test]
fn random_graphs_keep_their_results_to_the_bit() {
    let cases = std::env::var("PROPTEST_CASES").map_or(2000, |count| count.parse().unwrap());
    for seed in 0..cases {
        let outcome = std::panic::catch_unwind(|| Generator::case(seed).check(0.0));
        assert!(outcome.is_ok(), "seed {seed}");
    }
}
