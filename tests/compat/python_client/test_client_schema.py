"""Our .proto files against the descriptors that the client ships, field by field."""

import subprocess

import pytest
from armada_client.armada import binoculars_pb2, event_pb2, job_pb2, submit_pb2
from google.protobuf import descriptor_pb2, descriptor_pool

from harness import REPO

METHODS = {
    f"{service.full_name}/{method.name}": method
    for module in (binoculars_pb2, event_pb2, job_pb2, submit_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    output = tmp_path_factory.mktemp("protos") / "descriptors"
    sources = [path.relative_to(REPO) for path in (REPO / "core/api/proto").rglob("*.proto")]
    command = ["protoc", "-I.", "--include_imports", f"--descriptor_set_out={output}", *sources]
    subprocess.run(command, cwd=REPO, check=True)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file:
        pool.Add(file)
    return pool


def form(field):
    return field and (field.name, field.type, field.is_repeated)


def differences(theirs, ours, seen):
    """What the client's message, or one inside it, has that ours lacks or has otherwise."""
    if theirs.full_name in seen:
        return
    seen.add(theirs.full_name)
    for field in theirs.fields:
        own = ours.fields_by_number.get(field.number)
        if form(own) != form(field):
            yield f"{field.full_name} is {form(field)}, not {form(own)}"
        elif field.message_type:
            yield from differences(field.message_type, own.message_type, seen)
        elif field.enum_type:
            values = {(value.name, value.number) for value in own.enum_type.values}
            for value in field.enum_type.values:
                if (value.name, value.number) not in values:
                    yield f"{field.enum_type.full_name} lacks {value.name} = {value.number}"


def test_every_method_and_field_of_the_client_is_ours_too(ours):
    found, seen = [], set()
    for path, method in METHODS.items():
        service, name = path.split("/")
        own = ours.FindServiceByName(service).methods_by_name[name]
        assert own.server_streaming == method.server_streaming, path
        found += differences(method.input_type, own.input_type, seen)
        found += differences(method.output_type, own.output_type, seen)

    assert found == []
    assert "k8s.io.api.core.v1.PodSpec" in seen
