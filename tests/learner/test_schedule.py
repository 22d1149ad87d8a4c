from oncue.learner import schedule


def test_a_requested_run_that_cannot_start_does_not_stay_queued(project):
    project.jobs.queue("admin")
    with project.config.open("a") as config:
        config.write("lern: 1\n")
    assert not schedule._run_once(project, [])
    (ended,) = project.jobs.latest()
    assert (ended.status, ended.reason) == ("failed", "it stopped with an error; see the learner's log")
