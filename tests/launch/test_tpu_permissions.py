"""The check that a queued resource's hosts may delete it."""

import pytest

from tests.launch.commands import run

QUEUED = "--accelerator-type=v4-8"


def find_calls(world, text):
    return [call for call in world.lines("calls") if text in call]


@pytest.mark.parametrize(
    ("access", "message"),
    [
        ("CANNOT_ACCESS NOT_GRANTED", "lacks"),
        ("CANNOT_ACCESS GRANTED", "lacks"),
        ("UNKNOWN_INFO UNKNOWN_INFO", "may lack"),
        ("UNKNOWN_CONDITIONAL UNKNOWN_CONDITIONAL", "may lack"),
    ],
)
def test_nothing_is_rented_or_uploaded_without_the_permission(world, access, message):
    (world.root / "access").write_text(f"{access}\n")
    code, output = world.run(*run(QUEUED))
    assert code == 1 and f"1-compute@p.example {message} tpu.nodes.delete" in output
    assert "--member=serviceAccount:1-compute@p.example --role=roles/tpu.admin" in output
    assert not find_calls(world, "create") and not find_calls(world, "storage")


def test_nothing_is_rented_if_the_check_fails(world):
    world.fault("troubleshooter")
    code, output = world.run(*run(QUEUED))
    assert code == 1 and "SERVICE_DISABLED" in output and "gcloud services enable" in output
    assert not find_calls(world, "create")


def test_scopes_that_exclude_the_tpu_api_are_refused(world):
    code, output = world.run(*run(QUEUED, "--vm-flag=--scopes=storage-full"))
    assert code == 1 and "excludes the Cloud TPU API" in output and not world.lines("calls")


def test_the_given_account_is_checked_and_unreadable_deny_policies_are_accepted(world):
    (world.root / "access").write_text("UNKNOWN_INFO GRANTED\n")
    world.fault("quota")  # Ends the run at the request.
    scopes = "--vm-flag=--scopes=storage-full,https://www.googleapis.com/auth/cloud-platform"
    world.run(*run(QUEUED, "--vm-flag=--service-account", "--vm-flag=own@p.example", scopes))
    assert find_calls(world, "--principal-email=own@p.example --permission=tpu.nodes.delete")
    assert find_calls(world, "queued-resources create") and not find_calls(world, "project-info")


@pytest.mark.parametrize("options", [(QUEUED, "--no-permission-check"), ()])
def test_the_check_is_skipped_on_request_and_on_compute_engine(world, options):
    world.fault("quota")
    world.run(*run(*options))
    assert find_calls(world, "create") and not find_calls(world, "troubleshoot-policy")
