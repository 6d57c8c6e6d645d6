"""A trained Visual Dialog run: `kg evaluate`, `kg predict` and the answers of `kg chat`."""

from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from encoders.dialog.decoders import GenerativeDecoder
from encoders.dialog.model import Architecture, DialogModel
from encoders.knowledge import MakeGNN
from kg.common.files import PathLike, write_json
from kg.common.tables import Table
from kg.dialogs import Dialog, DialogRecord, RoundRecord, VisDialFile
from kg.errors import InputError, within
from loaders.dense import read_dense
from loaders.graphs import GraphBatcher
from loaders.visdial import MAX_WORDS, VisDial
from training.dialog.evaluate import explained, require_answers, score_options, summarise
from training.dialog.metrics import ranks_of
from training.dialog.settings import DialogSettings
from training.inference import evaluating, walk
from training.results import Answer
from training.runs import Row
from training.trained import Trained

CHAT_BEAM = 3


class DialogRun(Trained):
    TASK, SETTINGS = "dialog", DialogSettings
    model: DialogModel

    def _make_model(self, gnn: MakeGNN | None) -> DialogModel:
        return DialogModel(msgspec.convert(self.info.architecture, Architecture), gnn)

    def data(self, file: PathLike | None = None) -> VisDial:
        """A file, by default the run's validation file, read as the run reads it."""
        regions = self.regions()
        data = VisDial(file or self.info.paths("val")[0], regions, **self.reading(regions))
        self._connect(data)
        return data

    def evaluate(self, data: PathLike | None = None, *, dense: PathLike | None = None) -> Row:
        """The official metrics, with NDCG if `dense` annotations are given."""
        dialogs = self.data(data)
        require_answers(dialogs)
        relevances = read_dense(dense, dialogs) if dense else None
        return summarise(dialogs, score_options(self.model, dialogs), relevances)

    def predict(self, data: PathLike, out: PathLike, *, beam: int | None = None) -> dict[str, Any]:
        """Write a submission: every round of a dialog that has its true options marked, else its last round.

        With `beam`, a generative run writes its own `answer` in the place of `ranks`. A beam of 1 is greedy.
        """
        dialogs = self.data(data)
        rounds = [
            (n, t)
            for n, dialog in enumerate(dialogs.dialogs)
            for t in range(0 if (dialogs.targets[n] >= 0).any() else len(dialog.questions) - 1, len(dialog.questions))
        ]
        if beam is None:
            counts = (dialogs.options >= 0).sum(-1)
            if bare := next((at for at in rounds if not counts[at]), None):
                raise InputError(f"{dialogs.place(bare[0])}, round {bare[1] + 1} has no answer_options to rank")
            ranks = ranks_of(score_options(self.model, dialogs))
            found: list[dict[str, Any]] = [{"ranks": ranks[at][: counts[at]].tolist()} for at in rounds]
        else:
            found = [{"answer": each} for each in self._free_answers(dialogs, rounds, beam)]
        entries = [
            {"image_id": dialogs.dialogs[n].image_id, "round_id": t + 1} | each
            for (n, t), each in zip(rounds, found, strict=True)
        ]
        write_json(out, entries, indent=-1)
        return {"file": str(out), "rounds": len(entries)}

    def _free_answers(self, dialogs: VisDial, rounds: list[tuple[int, int]], beam: int) -> list[str]:
        within("beam", beam, 1, 100)
        wanted, answers = np.zeros(dialogs.targets.shape, bool), []
        wanted[tuple(np.array(rounds).T)] = True
        with evaluating(self.model) as device:
            for rows, batch in walk(dialogs, 16, device):
                context = self.model(batch)[0]
                answers += self._generate(context[torch.from_numpy(wanted[rows, : context.shape[1]])], beam)
        return answers

    def _generate(self, context: Tensor, beam: int) -> list[str]:
        if not isinstance(decoder := self.model.decoder, GenerativeDecoder):
            raise InputError(f"{self.run.folder} only ranks options; free answers need a run with --decoder gen")
        return [self.vocabulary.decode(each) for each in decoder.answer(context, self.model.words, beam).tolist()]

    @cached_property
    def _stock(self) -> tuple[Tensor, Tensor, Tensor]:
        """The commonest answers of training, which stand in for options: tokens, their encodings, and a prior."""
        if not (counts := self.info.answers):
            raise InputError(f"{self.run.folder} keeps no answers to choose among; train it again with this release")
        device = next(self.model.parameters()).device
        tokens = torch.from_numpy(self.vocabulary.encode(list(counts), MAX_WORDS)).long().to(device)
        return tokens, self.model.prepare(tokens), torch.tensor(list(counts.values()), device=device).log()

    def ask(self, regions: Table, dialog: Dialog, graphs: GraphBatcher | None) -> Answer:
        assert dialog.image_id is not None
        turns = [RoundRecord(t, t if t < len(dialog.answers) else None) for t in range(len(dialog.questions))]
        record = DialogRecord(dialog.image_id, dialog.caption, turns)
        content = VisDialFile(list(dialog.questions), list(dialog.answers), [record])
        data = VisDial("the chat", regions, graphs=graphs, content=content, **self.reading(regions))
        with evaluating(self.model) as device:
            _, batch = next(walk(data, 1, device))
            context, focus = self.model(batch)
            if self.model.shape.decoder == "gen":
                answer = self._generate(context[0, -1:], CHAT_BEAM)[0]
            else:
                # Training sets an answer against options that are as common as it is, so the scores leave that out.
                tokens, prepared, prior = self._stock
                options = torch.full((1, len(turns), len(tokens)), -1, device=device)
                options[0, -1] = torch.arange(len(tokens))
                scores = self.model.score(batch, context, tokens, prepared, options)[0, -1] + prior
                answer = list(self.info.answers)[int(scores.argmax())]
            return explained(self.model, data, batch, focus, len(turns) - 1, answer)


def evaluate_dialog(
    folder: PathLike, data: PathLike | None = None, *, dense: PathLike | None = None, **opening: Any
) -> Row:
    """Short for `open_run(folder, **opening).evaluate(data, dense=dense)`."""
    return DialogRun(folder, **opening).evaluate(data, dense=dense)
