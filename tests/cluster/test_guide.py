"""The deploy guide and the README, typed as they stand. `pip install .` needs a network, so test_local.py runs it."""

import shlex

from tests import guides
from tests.cluster.site import output


def test_the_guide_leads_from_a_login_to_a_first_job_and_back_to_nothing(site):
    start, deploy, hello, plain, colleague, destroy = guides.blocks("docs/deploy.md")
    assert {*guides.commands("README.md")} - {*guides.commands("docs/deploy.md")} == {"make demo", "make test"}
    login = {name: value for name, value in site.environment.items() if name.startswith("OS_")}
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in login.items())
    (site.folder / "project-openrc.sh").write_text(exports)
    bare = {name: value for name, value in site.environment.items() if name not in (*login, "CONDOR_MESOS_STACK")}
    site.name = site.environment["CONDOR_MESOS_STACK"] = "condor-mesos"
    before = site.inventory()

    def type_in(block, **options):
        return output(site.run("bash", "-ec", block, env=bare | login, **options))

    output(site.run("bash", "-ec", start.partition("pip install .\n")[2], env=bare))
    file = site.folder / "my-pool/environment.yaml"
    file.write_text(
        file.read_text().replace("server_image:", "server_image: prebuilt").replace(" network:", " network: private")
    )
    assert type_in(deploy, input=hello).splitlines()[-1].startswith("Hello from cpu-")
    assert "Leader: master-0" in type_in("condor-mesos status")
    output(site.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "ada"))
    assert "Added ada" in type_in(colleague)
    assert "Deleted the stack" in type_in(destroy)
    assert (site.inventory(), site.credentials()) == (before, [])
    assert "CREATE_COMPLETE" in type_in(plain)
