//! The accounting against OpenDP's, as `scripts/record_opendp.py` recorded it.

use veilsum_task::{Sensitivity, Task};

#[test]
fn an_epsilon_buys_the_noise_for_which_opendp_gives_that_epsilon() {
    let lines = Vec::from_iter(include_str!("data/opendp.csv").lines().skip(1));
    assert_eq!(lines.len(), 40);
    for line in lines {
        let [delta, sensitivity, scale, queries, epsilon] = Vec::from_iter(line.split(','))[..] else { panic!() };
        let delta = if delta.is_empty() { String::new() } else { format!("delta = {delta}") };
        let task = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\nmeasures.v.range = [0, 1]\n";
        let task = Task::parse(&format!("{task}[privacy]\nmode = 'dp'\nepsilon = 1\nperiod = '1d'\n{delta}")).unwrap();
        let (accounting, size) = (task.budget().unwrap().accounting(), sensitivity.parse::<u64>().unwrap());
        let sensitivity = Sensitivity { l1: size.into(), l2_squared: (size * size).into() };
        let cost = accounting.cost(epsilon.parse().unwrap()) / queries.parse::<u128>().unwrap();
        let own = accounting.noise(cost, [1, 1], &sensitivity).unwrap().scale();
        let ratio = own.numerator() as f64 / f64::from(own.denominator()) / scale.parse::<f64>().unwrap();
        assert!((1.0 - 1e-7..1.0 + 1e-6).contains(&ratio), "{line}: {ratio}");
    }
}
