"""What `init` writes, against the limits of a cloud that has OpenStack's default settings.

Heat keeps files and a resource's metadata, such as our code, in LONGTEXT columns, so only the request limits them.
"""

import base64
import json

import pytest
import yaml

from condor_mesos.deploy import folder

ALARM = 0.9
TEMPLATE_BYTES = 524_288  # Heat's max_template_size, for each template with its anchors expanded.
REQUEST_BYTES = 1_048_576  # Heat's max_json_body_size.
RESOURCES = 1000  # Heat's max_resources_per_stack, which counts those of nested stacks.
USER_DATA_BYTES = 65_535  # Nova's, as base64. A request within it is also within Nova's max_request_body_size.
# These stand for what the user adds: all parameters, and in user data a chain of CAs and the node's login.
PARAMETERS, CA_AND_LOGIN = {"any": "x" * 20_000}, "x" * 10_000


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder.write(directory := tmp_path_factory.mktemp("pool"), "mixed", {})
    return directory


@pytest.fixture(params=[folder.ROOT_TEMPLATE, folder.ONE_FILE])
def order(request, written):
    """A template and the files that go with it."""
    if request.param == folder.ROOT_TEMPLATE:
        return folder.read(written)
    template = yaml.safe_load((written / folder.ONE_FILE).read_text())
    template["parameters"] |= PARAMETERS  # This template holds the user's values itself.
    return template, {}


def size(value):
    return len(json.dumps(value, default=str))


def request_size(template, files):
    return size({"template": template, "files": files, "parameters": PARAMETERS})


def found_under(key, node):
    for name, child in node.items() if isinstance(node, dict) else enumerate(node):
        if name == key:
            yield child
        elif isinstance(child, dict | list):
            yield from found_under(key, child)


def test_the_template_is_well_within_heats_limit(order):
    assert size(order[0]) < ALARM * TEMPLATE_BYTES


def test_the_request_is_well_within_heats_limit(order):
    assert request_size(*order) < ALARM * REQUEST_BYTES


def test_the_folder_has_room_for_twice_the_code(written):
    template, files = folder.read(written)
    assert request_size(template, files | {folder.PACKAGE: files[folder.PACKAGE] * 2}) < ALARM * REQUEST_BYTES


def test_the_most_fixed_agents_are_well_within_heats_limit_on_resources(order):
    template, files = order
    (agents,) = found_under("max", template["parameters"]["number_of_slaves"])
    nested = yaml.safe_load(files.get("scratch_agent.yaml", "resources: {}"))["resources"]
    assert len(template["resources"]) + agents * (1 + len(nested)) < ALARM * RESOURCES


def test_each_servers_user_data_is_well_within_novas_limit(order):
    template, files = order
    sizes = []
    for recipe in found_under("user_data", template["resources"]):
        included = [files[name] for name in found_under("get_file", recipe)]
        included += [template["parameters"][name]["default"] for name in found_under("get_param", recipe)]
        text = json.dumps([recipe, included, CA_AND_LOGIN])
        assert "def main(" in text, "The bootstrap program is not counted"
        sizes.append(len(base64.b64encode(text.encode())))
    assert max(sizes) < ALARM * USER_DATA_BYTES
