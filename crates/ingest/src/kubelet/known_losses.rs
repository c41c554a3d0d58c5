//! The losses that `docs/reference/guarantees.md` lists as undetected, each with its exact outcome.
//! The property tests avoid these scenarios. When one is cured or marked, its test here changes, and so does the list.

use jiff::SignedDuration;

use super::simulation::{ROTATE, Simulation, Step, stored};
use crate::testing::TestArchive;

#[tokio::test(start_paused = true)]
async fn a_rotation_before_the_status_shows_the_start_loses_it_without_a_gap_if_no_flood_follows() {
    let mut sim = Simulation::unwatched(TestArchive::new().await, true);
    sim.take_all(&[Step::Print(3), Step::Wait(900)]).await;
    sim.model.node.lock().unwrap().files.push(Vec::new());
    sim.start();
    sim.take_all(&[Step::Wait(5000), Step::Print(1)]).await;
    assert_eq!(stored(sim).await, "3");
}

#[tokio::test(start_paused = true)]
async fn lines_that_the_kubelet_leaves_in_the_old_file_are_lost_without_a_gap() {
    let mut sim = Simulation::new(true).await;
    sim.model.node.lock().unwrap().skips_drain = true;
    sim.take_all(&[ROTATE, Step::Print(1), Step::Wait(1000)]).await;
    assert_eq!(stored(sim).await, "0 2");
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_steps_back_between_two_requests_loses_lines_without_a_gap() {
    for (step_back_millis, expected) in [(2000, "0 1 2 3"), (4000, "0 1 3")] {
        let mut sim = Simulation::new(true).await;
        sim.take(Step::Print(1)).await;
        let last = sim.model.now();
        sim.take(Step::Wait(500)).await;
        sim.kill();
        sim.print_at(last - SignedDuration::from_millis(step_back_millis));
        sim.take(Step::Print(1)).await;
        sim.start();
        assert_eq!(stored(sim).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_line_with_the_time_of_the_last_one_before_a_rotation_is_lost_without_a_gap() {
    let mut sim = Simulation::new(true).await;
    sim.take(Step::Print(1)).await;
    let last = sim.model.now();
    sim.take(Step::Wait(500)).await;
    sim.kill();
    sim.model.node.lock().unwrap().files.push(Vec::new());
    sim.print_at(last);
    sim.take(Step::Print(1)).await;
    sim.start();
    assert_eq!(stored(sim).await, "0 1 3");
}

#[tokio::test(start_paused = true)]
async fn a_line_with_the_time_of_the_second_half_of_a_cut_line_is_stored_twice() {
    let mut sim = Simulation::new(true).await;
    sim.take(Step::Rotate { busy: false, cuts_line: true }).await;
    sim.print_at(sim.model.now());
    sim.take(Step::Wait(500)).await;
    assert_eq!(stored(sim).await, "0 1 2 3 3");
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_clock_is_behind_gets_a_gap_though_nothing_is_lost() {
    let mut sim = Simulation::new(true).await;
    sim.model.node.lock().unwrap().clock_lead = SignedDuration::from_secs(-10);
    sim.take_all(&[Step::Wait(15_000), ROTATE, Step::Wait(60_000)]).await;
    assert_eq!((sim.printed.len(), stored(sim).await.as_str()), (2, "0 1 gap"));
}
