"""An operator's Terraform folder on the test cloud. OpenTofu, Terraform and the providers are conda-forge's builds."""

import json
import os
from pathlib import Path

from condor_mesos.deploy.terraform import folder, program
from condor_mesos.software import cache, conda
from tests.cluster.site import Site, output

CONDA = "https://conda.anaconda.org/conda-forge/linux-64"
PACKAGES = (
    program.OPENTOFU,
    f"{CONDA}/terraform-1.15.5-h76a2195_0.conda#d44ba975db5801a2e841c0aebfc1d6743c7010450ab38d196a259102e9cb7c1e",
    f"{CONDA}/terraform-provider-openstack-1.31.0-h520bb56_2.conda"
    "#f27db8610974798cd77489e802f34a9e2495e7be6687e0deeba6570084271c99",
    f"{CONDA}/terraform-provider-random-3.9.0-h520bb56_0.conda"
    "#d502e018529db6294116ccee3cbae32208364ff47daaa02008ec9b773bfb255b",
)
SOURCES = ("terraform-provider-openstack/openstack", "hashicorp/random")


def tools():
    """Installs them, which needs the machine's network."""
    cache.ensure(component := conda.packages("rig-terraform", PACKAGES))
    return component.folder / "env"


def offline(place, environment):
    """The environment in which `tofu init` and `terraform init` take the providers from this machine."""
    for registry in ("registry.opentofu.org", "registry.terraform.io"):
        for source in SOURCES:
            (build,) = tools().glob(f"plugins/*/*/{Path(source).name}/*/linux_amd64")
            (link := place / "providers" / registry / source / build.parent.name / build.name).parent.mkdir(
                parents=True
            )
            link.symlink_to(build)
    (place / "tofurc").write_text(
        f'provider_installation {{\n filesystem_mirror {{ path = "{place}/providers" }}\n}}\n'
    )
    own = {"TF_CLI_CONFIG_FILE": str(place / "tofurc"), "CHECKPOINT_DISABLE": "1", "TF_CLI_ARGS": "-no-color"}
    return environment | own | {"PATH": f"{tools() / 'bin'}{os.pathsep}{environment['PATH']}"}


class TerraformSite(Site):
    """Its only login is a restricted application credential."""

    program = "tofu"

    def begin(self):
        self.environment = offline(self.folder, self.by_credential())

    def set(self, **parameters):
        """In a file that overrides the one that `init` wrote."""
        self.parameters |= parameters
        lines = (f"{name} = {folder.literal(value)}\n" for name, value in self.parameters.items())
        (self.folder / "test.auto.tfvars").write_text("".join(lines))

    def tofu(self, *arguments):
        return self.run(self.program, *arguments)

    def output(self, key):
        return json.loads(output(self.tofu("output", "-json", key)))

    def stack(self):
        return None

    def clear(self):
        if (self.folder / "terraform.tfstate").exists():
            output(self.tofu("destroy", "-auto-approve"))
        super().clear()
