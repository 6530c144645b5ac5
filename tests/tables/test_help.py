"""What the commands on a table say of themselves."""

from typer.main import get_command

from probserve.cli import app


def help_of(command, name):
    [parameter] = (each for each in get_command(app).commands[command].params if each.name == name)
    return parameter.help


def test_each_command_lists_only_the_distributions_that_it_takes():
    assert "dirichlet" in help_of("fit", "distribution")
    assert "dirichlet" not in help_of("quantile", "distribution")
    assert "uniform" not in help_of("glm", "distribution")


def test_a_quantiles_probability_is_not_called_an_observation():
    assert help_of("quantile", "probability").startswith("The tail's probability")
