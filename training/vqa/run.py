"""A trained VQA run: `kg evaluate`, `kg predict` and the answers of `kg chat`."""

from typing import Any

import msgspec

from encoders.knowledge import GNNS, MakeGNN
from encoders.vqa.model import VqaArchitecture, VqaModel
from kg.common.files import Files, PathLike, write_json
from kg.common.tables import Table
from kg.dialogs import Dialog
from kg.questions import Question, read_questions, require_answers
from loaders.graphs import GraphBatcher
from loaders.vqa.dataset import VQA
from training.results import Answer
from training.runs import Row
from training.trained import Trained
from training.vqa.evaluate import answer_all, explained, summarise
from training.vqa.settings import VqaSettings


class VqaRun(Trained):
    TASK, SETTINGS = "vqa", VqaSettings
    model: VqaModel

    def _make_model(self, gnn: MakeGNN | None) -> VqaModel:
        return VqaModel(msgspec.convert(self.info.architecture, VqaArchitecture), gnn or GNNS.get(self.settings.gnn))

    def data(self, files: Files | None = None) -> VQA:
        """Files, by default the run's validation files, read as the run reads them."""
        regions, questions = self.regions(), read_questions(files or self.info.paths("val"))
        data = VQA(questions, regions, list(self.info.answers), **self.reading(regions))
        self._connect(data)
        return data

    def evaluate(self, data: Files | None = None) -> Row:
        """The official accuracy in percent, overall and by answer type, with the thesis's formula beside it."""
        questions = self.data(data)
        require_answers(questions.questions)
        return summarise(questions, answer_all(self.model, questions))

    def predict(self, data: Files, out: PathLike) -> dict[str, Any]:
        """Write a submission."""
        questions = self.data(data)
        pairs = zip(questions.questions, answer_all(self.model, questions), strict=True)
        write_json(out, [{"question_id": q.question_id, "answer": a} for q, a in pairs], indent=-1)
        return {"file": str(out), "questions": len(questions)}

    def ask(self, regions: Table, dialog: Dialog, graphs: GraphBatcher | None) -> Answer:
        assert dialog.image_id is not None
        question = Question(0, dialog.image_id, dialog.questions[-1], place="the chat")
        data = VQA([question], regions, list(self.info.answers), graphs=graphs, **self.reading(regions))
        return explained(self.model, data, 0)
