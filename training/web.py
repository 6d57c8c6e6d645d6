"""The routes behind the explorer's chat."""

import io
import secrets
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Body, Response
from pydantic import BaseModel, ConfigDict

from kg.common.files import PathLike
from kg.errors import InputError, NotFound, unknown
from kg.graph import Graph
from kg.web.routing import StrictRoute, answer
from training.chat import Chat, Conversation
from training.opening import open_run

MAX_CONVERSATIONS = 200  # Past this, the oldest is forgotten.


class ChatQuestion(BaseModel):
    model_config = ConfigDict(extra="forbid")

    conversation: str
    question: str


def chat_routes(graph: Graph, runs: Sequence[PathLike]) -> APIRouter:
    """Only these runs can be asked, by their folders' names, and a photograph comes only in a request's body."""
    router = APIRouter(prefix="/api/chat", route_class=StrictRoute, tags=["chat"])
    chats = {Path(run).resolve().name: Chat(open_run(run, graph=graph)) for run in runs}
    if len(chats) < len(runs):
        raise InputError("two of the runs' folders have one name; rename one")
    conversations: OrderedDict[str, Conversation] = OrderedDict()

    @router.get("/runs")
    def listed() -> Response:
        """The runs that `kg serve --run` was given."""
        return answer({"runs": [{"name": name, "task": chat.run.info.task} for name, chat in chats.items()]})

    @router.post("/photograph")
    def photograph(
        run: str, image: Annotated[bytes, Body(media_type="application/octet-stream")], caption: str | None = None
    ) -> Response:
        """Start a conversation about the image in the body."""
        if run not in chats:
            raise unknown("run", run, chats)
        started = conversations[name := secrets.token_urlsafe()] = chats[run].about(io.BytesIO(image), caption)
        while len(conversations) > MAX_CONVERSATIONS:
            conversations.popitem(last=False)
        return answer({"conversation": name, "caption": started.caption})

    @router.post("/question")
    def question(asked: ChatQuestion) -> Response:
        """The answer, with the regions, turns and facts that were attended to."""
        if (conversation := conversations.get(asked.conversation)) is None:
            raise NotFound("there is no such conversation; send the photograph again")
        return answer(conversation.ask(asked.question))

    return router
