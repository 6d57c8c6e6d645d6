"""What every route shares: JSON answers, and refusing parameters that it does not know."""

from collections.abc import Callable, Coroutine
from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.routing import APIRoute

from kg.errors import InputError, unknown


def answer(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content, enc_hook=str), status, media_type="application/json")


class StrictRoute(APIRoute):
    """A misspelt filter that was dropped in silence would give a wrong answer."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = [parameter.alias for parameter in self.dependant.query_params]

        async def checked(request: Request) -> Response:
            given = request.query_params
            for name, value in given.multi_items():
                if name not in known and (name, value) != ("format", "json"):  # ConceptNet's clients send that.
                    raise InputError(str(unknown("parameter", name, known)))
                if len(given.getlist(name)) > 1:
                    raise InputError(f"the parameter {name!r} is given more than once")
            return await handle(request)

        return checked
