import pytest
from temporalio.common import VersioningBehavior

from a2a_temporal import Settings
from a2a_temporal.cli.commands.options import settings_from
from a2a_temporal.cli.runtime.running import CommandError
from a2a_temporal.cli.runtime.serving import deployment_config


def test_a_flag_gives_the_build_id_and_the_file_the_rest(tmp_path):
    file = tmp_path / "a2a-temporal.toml"
    file.write_text('[deployment]\nname = "expenses"\nbehavior = "auto-upgrade"\n')
    config = deployment_config(settings_from(file, deployment={"build_id": "1.4.0"}).deployment)
    assert (config.version.deployment_name, config.version.build_id) == ("expenses", "1.4.0")
    assert config.default_versioning_behavior is VersioningBehavior.AUTO_UPGRADE
    assert deployment_config(settings_from(None, deployment={}).deployment) is None


def test_a_build_id_from_the_environment_stays_text(monkeypatch):
    monkeypatch.setenv("A2A_TEMPORAL_DEPLOYMENT__BUILD_ID", "1.10")
    assert Settings.load().deployment.build_id == "1.10"


@pytest.mark.parametrize("given", [{"name": "expenses"}, {"build_id": "1"}, {"behavior": "pinned"}])
def test_half_a_version_stops_the_worker_instead_of_leaving_it_unversioned(given):
    with pytest.raises(CommandError, match="both --deployment and --build-id"):
        deployment_config(Settings(deployment=given).deployment)


@pytest.mark.parametrize(("key", "value"), [("name", "a.b"), ("name", "a:b"), ("build_id", " "), ("build_id", "__x")])
def test_a_version_that_temporal_would_refuse_is_refused_by_name(key, value):
    with pytest.raises(ValueError, match=f"deployment.{key}"):
        settings_from(None, deployment={key: value})
