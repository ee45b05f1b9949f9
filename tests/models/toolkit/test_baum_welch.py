from cortivox.models.toolkit import baum_welch


def test_training_says_why_it_stopped():
    def run(scores, **options):
        return baum_welch.baum_welch(0, lambda step: (scores[step], 1), int.__add__, iterations=4, **options).training

    assert run([-9, -5, -4.99, -1], tolerance=0.1) == baum_welch.Training((-9, -5, -4.99), "converged")
    assert run([-9, -5, -6, -1], tolerance=0.1).stop_reason == "likelihood fell"
    seen = []
    assert run([-9, -5, -6, -1], on_iteration=lambda *step: seen.append(step)).stop_reason == "iteration limit"
    assert seen == [(1, -9), (2, -5), (3, -6), (4, -1)]
