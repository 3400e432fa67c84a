"""`branchline orchestrator` and `branchline node`: one service in the foreground."""

import argparse
import os
from functools import partial
from pathlib import Path

from branchline import home
from branchline_cli import options
from branchline_cli.commands import Commands, add_command


def register(commands: Commands) -> None:
    about = "run the orchestrator, which places models on nodes"
    parser = add_command(commands, "orchestrator", _orchestrator, about, extra="orchestrator")
    _add_service_options(parser, home.DEFAULT_PORT, "~/.branchline")
    add = parser.add_argument
    add("--redis", metavar="URL", help="keep records in this Redis, and not in SQLite")
    add("--redis-password-file", type=Path, metavar="FILE")
    add("--node-token-file", type=Path, metavar="FILE", help="where to keep the token for joining")

    parser = add_command(commands, "node", _node, "run an edge node", extra="node")
    add = parser.add_argument
    add("--join", required=True, metavar="URL", help="the orchestrator")
    add("--name", help="default: the machine's name")
    _add_service_options(parser, home.DEFAULT_PORT + 1, "~/.branchline/nodes/NAME")
    add(
        "--token-file", type=Path, metavar="FILE", help="a node token, in place of BRANCHLINE_TOKEN"
    )
    add(
        "--advertise",
        type=options.address,
        metavar="HOST:PORT",
        help="where other nodes reach its gRPC port; any HOST but loopback implies --host 0.0.0.0",
    )
    add("--url", help="where clients reach its HTTP port, if that is not where it listens")
    add("--memory", type=options.size, metavar="256MB", help="for models (default: what is free)")
    add("--threads", type=options.whole(1, 1024), help="default: the cores that it may use")


def _add_service_options(parser: argparse.ArgumentParser, port: int, state: str) -> None:
    add = parser.add_argument
    add("--host", help="the address to listen on (default: 127.0.0.1; 0.0.0.0 is all)")
    add("--port", type=options.whole(0, 65435), default=port, help=f"for HTTP (default: {port})")
    add("--grpc-port", type=options.whole(0, 65535), help="default: the HTTP port + 100")
    add("--state", type=Path, metavar="DIR", help=f"default: {state}")
    add("--stop-with-stdin", action="store_true", help=argparse.SUPPRESS)


def _prepare(args: argparse.Namespace) -> int:
    """Set what gRPC reads when it is imported, and return its port."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    # Replies are then read by the thread that waits for them, which makes a hop a tenth quicker.
    os.environ.setdefault("GRPC_EXPERIMENTS", "-event_engine_client")
    grpc_port: int = args.port and args.port + home.GRPC_PORT_OFFSET
    return grpc_port if args.grpc_port is None else args.grpc_port


def _orchestrator(args: argparse.Namespace) -> None:
    grpc_port = _prepare(args)
    from branchline.service.process import run_service
    from branchline_orchestrator.server import Settings, serve

    settings = Settings(
        state=args.state or home.default_state(),
        host=args.host or "127.0.0.1",
        port=args.port,
        grpc_port=grpc_port,
        redis_url=args.redis,
        redis_password_file=args.redis_password_file,
        node_token_file=args.node_token_file,
    )
    run_service(partial(serve, settings), args.stop_with_stdin)


def _node(args: argparse.Namespace) -> None:
    grpc_port = _prepare(args)
    import socket

    from branchline.service.process import run_service
    from branchline_edge.server import Settings, serve

    url, name = home.find_url(args.join), args.name or socket.gethostname()
    outward = args.advertise and not home.is_loopback(args.advertise.rpartition(":")[0])
    settings = Settings(
        join=url,
        token=home.find_token(url, args.token_file and args.token_file.read_text()),
        name=name,
        state=args.state or home.default_state() / "nodes" / name,
        host=args.host or ("0.0.0.0" if outward else "127.0.0.1"),
        port=args.port,
        grpc_port=grpc_port,
        advertise=args.advertise,
        url=args.url and home.find_url(args.url),
        memory=args.memory,
        threads=args.threads,
    )
    run_service(partial(serve, settings), args.stop_with_stdin)
