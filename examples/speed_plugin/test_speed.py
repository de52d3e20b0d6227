from explore_plugins.testing import check


def test_speed_keeps_the_contracts():
    check("speed", power=1.5)  # raises ConformanceError if it does not
