"""Checks that a queued resource's host may delete it. Nothing else ends its billing unattended."""

from argparse import ArgumentParser

from tpu_gcloud import Gcloud, LaunchError

PERMISSION = "tpu.nodes.delete"  # Queued resources have no permissions of their own.
SCOPES = {"cloud-platform", "cloud.tpu"}
CONSEQUENCE = (
    "Nothing was rented: a TPU that cannot delete itself stays billed once the launcher is closed. "
    "--no-permission-check rents it anyway."
)


def require_delete_permission(gcloud: Gcloud, vm_flags: list[str]) -> None:
    """Checks the OAuth scopes and the service account that `vm_flags` give the hosts."""
    parser = ArgumentParser(prog="--vm-flag", add_help=False, allow_abbrev=False)
    parser.add_argument("--service-account")
    parser.add_argument("--scopes")
    vm_options = parser.parse_known_args(vm_flags)[0]
    scopes = vm_options.scopes  # A TPU's default is every API.
    if scopes and SCOPES.isdisjoint(scope.rpartition("/")[2] for scope in scopes.split(",")):
        raise LaunchError(
            f"--scopes={scopes} excludes the Cloud TPU API. Add "
            f"https://www.googleapis.com/auth/cloud-platform.\n{CONSEQUENCE}"
        )
    try:
        account = vm_options.service_account or _get_default_account(gcloud)
        response = gcloud.json(
            "policy-intelligence troubleshoot-policy iam",
            f"//cloudresourcemanager.googleapis.com/projects/{gcloud.project}",
            f"--principal-email={account}",
            f"--permission={PERMISSION}",
        )
    except LaunchError as error:
        raise LaunchError(
            f"{error}\nThe hosts' permission {PERMISSION} could not be checked. That needs "
            "roles/iam.securityReviewer, and:\n"
            "  gcloud services enable policytroubleshooter.googleapis.com "
            f"--project={gcloud.project}\n{CONSEQUENCE}"
        ) from None
    state = response.get("overallAccessState")
    allow_state = response.get("allowPolicyExplanation", {}).get("allowAccessState")
    # The state is UNKNOWN_INFO for a caller who may not read the organization's deny policies.
    is_granted = state == "UNKNOWN_INFO" and allow_state == "ALLOW_ACCESS_STATE_GRANTED"
    if not (gcloud.dry_run or state == "CAN_ACCESS" or is_granted):
        verb = "lacks" if state == "CANNOT_ACCESS" else "may lack"
        raise LaunchError(
            f"The hosts' service account {account} {verb} {PERMISSION} ({state}). Grant it with:\n"
            f"  gcloud projects add-iam-policy-binding {gcloud.project} "
            f"--member=serviceAccount:{account} --role=roles/tpu.admin\n{CONSEQUENCE}"
        )


def _get_default_account(gcloud: Gcloud) -> str:
    """Compute Engine's default service account, which a TPU gets unless it is given another."""
    project = gcloud.json("compute project-info describe")
    return "DEFAULT_SERVICE_ACCOUNT" if gcloud.dry_run else project["defaultServiceAccount"]
