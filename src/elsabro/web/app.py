"""The table of routes."""

from functools import partial
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from elsabro.model.errors import ElsabroError
from elsabro.web import openapi
from elsabro.web.endpoint import Endpoint
from elsabro.web.guard import Guard
from elsabro.web.replies import Refusal, refusal_reply
from elsabro.web.routes import checkpoints, interrupts, live, project, runs
from elsabro.web.site import Site

_STATIC = Path(__file__).with_name("static")


async def describe_api(site: Site) -> dict[str, Any]:
    """This description."""
    return openapi.describe(ENDPOINTS)


ENDPOINTS = (
    Endpoint("GET", "/api/interrupts", interrupts.list_interrupts),
    Endpoint("GET", "/api/interrupts/{id}", interrupts.show_interrupt),
    Endpoint("POST", "/api/interrupts/{id}/respond", interrupts.respond),
    Endpoint("GET", "/api/runs", runs.list_runs),
    Endpoint("POST", "/api/runs", runs.start_run),
    Endpoint("GET", "/api/runs/{id}", runs.show_run),
    Endpoint("POST", "/api/runs/{id}/resume", runs.resume_run),
    Endpoint("POST", "/api/runs/{id}/cancel", runs.cancel_run),
    Endpoint("POST", "/api/runs/{id}/tell", runs.tell_run),
    Endpoint("GET", "/api/runs/{id}/overview", runs.show_overview),
    Endpoint("GET", "/api/runs/{id}/diff", runs.diff_run),
    Endpoint("GET", "/api/runs/{id}/steps", runs.list_steps),
    Endpoint("GET", "/api/runs/{id}/step", runs.show_step),
    Endpoint("GET", "/api/runs/{id}/activity", runs.list_activity),
    Endpoint("GET", "/api/runs/{id}/transcript", runs.list_transcript),
    Endpoint("GET", "/api/checkpoints", checkpoints.list_checkpoints),
    Endpoint("POST", "/api/checkpoints", checkpoints.save_checkpoint),
    Endpoint("GET", "/api/checkpoints/{id}", checkpoints.show_checkpoint),
    Endpoint("GET", "/api/checkpoints/{id}/diff", checkpoints.diff_checkpoint),
    Endpoint("GET", "/api/checkpoints/{id}/patch", checkpoints.show_patch),
    Endpoint("POST", "/api/checkpoints/{id}/restore", checkpoints.restore_checkpoint),
    Endpoint("POST", "/api/checkpoints/{id}/fork", checkpoints.fork_checkpoint),
    Endpoint("GET", "/api/project", project.show_project),
    Endpoint("GET", "/api/flows", project.list_flows),
    Endpoint("POST", "/api/flows/validate", project.validate_flow),
    Endpoint("GET", "/api/guards", project.show_guards),
    Endpoint("POST", "/api/guards/reset", project.reset_circuit),
    Endpoint("POST", "/api/runs/{id}/prioritize", project.prioritize_run),
    Endpoint("GET", "/api/live", live.follow_changes),
    Endpoint("GET", "/api/openapi.json", describe_api),
)


def make_app(site: Site, token: str, port: int) -> ASGIApp:
    routes = [Route(e.path, partial(e.answer, site), methods=[e.method]) for e in ENDPOINTS]
    app = Starlette(
        routes=[
            *routes,
            Route("/", lambda _: FileResponse(_STATIC / "index.html")),
            Mount("/static", StaticFiles(directory=_STATIC)),
        ],
        exception_handlers=dict.fromkeys((ElsabroError, HTTPException, Exception), _failed),
    )
    return Guard(app, token, port)


async def _failed(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}: {request.method} {request.url.path}"
        code = "NOT_FOUND" if error.status_code == 404 else "INVALID_REQUEST"
        error = Refusal(error.status_code, code, message, "See /api/openapi.json.")
    if not isinstance(error, ElsabroError):
        message = f"The server failed: {type(error).__name__}: {error}"
        error = ElsabroError("INTERNAL", message, "Its terminal shows where. Please report it.")
    return refusal_reply(error)
