from branchline.wire import relay_pb2 as _relay_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Report(_message.Message):
    __slots__ = ("status", "timings")
    class TimingsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Timing
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Timing, _Mapping]] = ...) -> None: ...
    STATUS_FIELD_NUMBER: _ClassVar[int]
    TIMINGS_FIELD_NUMBER: _ClassVar[int]
    status: Status
    timings: _containers.MessageMap[str, Timing]
    def __init__(self, status: _Optional[_Union[Status, _Mapping]] = ..., timings: _Optional[_Mapping[str, Timing]] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("name", "identity", "boot", "address", "url", "gflops", "cores", "memory_bytes", "links", "probed", "revision", "loaded", "failures")
    class LinksEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Link
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Link, _Mapping]] = ...) -> None: ...
    class FailuresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    BOOT_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    URL_FIELD_NUMBER: _ClassVar[int]
    GFLOPS_FIELD_NUMBER: _ClassVar[int]
    CORES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    LINKS_FIELD_NUMBER: _ClassVar[int]
    PROBED_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    LOADED_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    name: str
    identity: str
    boot: str
    address: str
    url: str
    gflops: float
    cores: float
    memory_bytes: int
    links: _containers.MessageMap[str, Link]
    probed: bool
    revision: int
    loaded: _containers.RepeatedCompositeFieldContainer[Segment]
    failures: _containers.ScalarMap[str, str]
    def __init__(self, name: _Optional[str] = ..., identity: _Optional[str] = ..., boot: _Optional[str] = ..., address: _Optional[str] = ..., url: _Optional[str] = ..., gflops: _Optional[float] = ..., cores: _Optional[float] = ..., memory_bytes: _Optional[int] = ..., links: _Optional[_Mapping[str, Link]] = ..., probed: _Optional[bool] = ..., revision: _Optional[int] = ..., loaded: _Optional[_Iterable[_Union[Segment, _Mapping]]] = ..., failures: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Link(_message.Message):
    __slots__ = ("reachable", "rtt_ms", "mbit_per_s")
    REACHABLE_FIELD_NUMBER: _ClassVar[int]
    RTT_MS_FIELD_NUMBER: _ClassVar[int]
    MBIT_PER_S_FIELD_NUMBER: _ClassVar[int]
    reachable: bool
    rtt_ms: float
    mbit_per_s: float
    def __init__(self, reachable: _Optional[bool] = ..., rtt_ms: _Optional[float] = ..., mbit_per_s: _Optional[float] = ...) -> None: ...

class Timing(_message.Message):
    __slots__ = ("requests", "total_ms", "compute_ms", "route")
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    TOTAL_MS_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_MS_FIELD_NUMBER: _ClassVar[int]
    ROUTE_FIELD_NUMBER: _ClassVar[int]
    requests: int
    total_ms: float
    compute_ms: _containers.RepeatedScalarFieldContainer[float]
    route: _containers.RepeatedCompositeFieldContainer[_relay_pb2.Hop]
    def __init__(self, requests: _Optional[int] = ..., total_ms: _Optional[float] = ..., compute_ms: _Optional[_Iterable[float]] = ..., route: _Optional[_Iterable[_Union[_relay_pb2.Hop, _Mapping]]] = ...) -> None: ...

class Segment(_message.Message):
    __slots__ = ("version", "first", "last")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    version: str
    first: int
    last: int
    def __init__(self, version: _Optional[str] = ..., first: _Optional[int] = ..., last: _Optional[int] = ...) -> None: ...

class Assignment(_message.Message):
    __slots__ = ("revision", "roles", "peer_key", "peers", "models", "segments", "reserved_bytes")
    class RolesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class PeersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Peer
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Peer, _Mapping]] = ...) -> None: ...
    class ModelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Model
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Model, _Mapping]] = ...) -> None: ...
    REVISION_FIELD_NUMBER: _ClassVar[int]
    ROLES_FIELD_NUMBER: _ClassVar[int]
    PEER_KEY_FIELD_NUMBER: _ClassVar[int]
    PEERS_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    SEGMENTS_FIELD_NUMBER: _ClassVar[int]
    RESERVED_BYTES_FIELD_NUMBER: _ClassVar[int]
    revision: int
    roles: _containers.ScalarMap[str, str]
    peer_key: str
    peers: _containers.MessageMap[str, Peer]
    models: _containers.MessageMap[str, Model]
    segments: _containers.RepeatedCompositeFieldContainer[Segment]
    reserved_bytes: int
    def __init__(self, revision: _Optional[int] = ..., roles: _Optional[_Mapping[str, str]] = ..., peer_key: _Optional[str] = ..., peers: _Optional[_Mapping[str, Peer]] = ..., models: _Optional[_Mapping[str, Model]] = ..., segments: _Optional[_Iterable[_Union[Segment, _Mapping]]] = ..., reserved_bytes: _Optional[int] = ...) -> None: ...

class Peer(_message.Message):
    __slots__ = ("address", "boot")
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    BOOT_FIELD_NUMBER: _ClassVar[int]
    address: str
    boot: str
    def __init__(self, address: _Optional[str] = ..., boot: _Optional[str] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("version", "route", "in_flight", "problem")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ROUTE_FIELD_NUMBER: _ClassVar[int]
    IN_FLIGHT_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    version: str
    route: _containers.RepeatedCompositeFieldContainer[_relay_pb2.Hop]
    in_flight: int
    problem: str
    def __init__(self, version: _Optional[str] = ..., route: _Optional[_Iterable[_Union[_relay_pb2.Hop, _Mapping]]] = ..., in_flight: _Optional[int] = ..., problem: _Optional[str] = ...) -> None: ...

class FetchRequest(_message.Message):
    __slots__ = ("sha256",)
    SHA256_FIELD_NUMBER: _ClassVar[int]
    sha256: str
    def __init__(self, sha256: _Optional[str] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...
