"""The chat over HTTP and in the explorer, from a server with no graph."""

import json
import subprocess
import sys

import pytest
import requests

import training
from loaders import FeatureStore
from tests.support import write_photographs, write_questions


@pytest.fixture(scope="module")
def served(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KG_HOME", str(folder))
        photos, files = write_photographs(folder / "photos"), write_questions(folder)
        FeatureStore().extract(photos, "mine", encoder=models["detector"], size=48)
        training.train_vqa(
            files, files, "mine", folder / "asker", width=16, sketch=64, batch_size=4, epochs=8, dropout=0
        )
        command = sys.executable, "-m", "kg", "serve", "--port", "0", "--json", "--run", folder / "asker"
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                yield json.loads(server.stdout.readline())["url"], next(photos.iterdir())
            finally:
                server.terminate()


def test_a_conversation_and_what_is_refused(served):
    site, photo = served

    def send(body, run="asker", **headers):
        headers["Content-Type"] = "application/octet-stream"
        return requests.post(f"{site}/api/chat/photograph", body, params={"run": run}, headers=headers)

    def ask(conversation, question):
        return requests.post(f"{site}/api/chat/question", json={"conversation": conversation, "question": question})

    conversation = send(photo.read_bytes() + bytes(2 << 20)).json()["conversation"]
    assert ask(conversation, "Is there a dog?").json()["answer"] == "yes"
    assert ask(conversation, "x" * 3000).status_code == 400
    assert ask("other", "What?").status_code == 404
    assert "not an image" in send(str(photo).encode()).text  # A path is never opened.
    assert send(photo.read_bytes(), run=str(photo.parents[1] / "asker")).status_code == 404
    assert send(photo.read_bytes(), Origin="http://elsewhere.example").status_code == 403
    assert send(b"x", **{"Host": "elsewhere.example"}).status_code == 403
    assert send(bytes(41 << 20)).status_code == 413


def test_the_explorer_draws_the_regions_on_the_photograph(served, browser):
    page, problems = browser.new_page(), []
    page.on("pageerror", problems.append)
    page.goto(f"{served[0]}/#view=chat")
    page.get_by_label("Photograph").set_input_files(served[1])
    page.get_by_role("button", name="Read").click()
    page.get_by_label("Question", exact=True).fill("What does the <b>poodle</b> have?")
    page.get_by_role("button", name="Ask").click()
    assert page.locator(".answer").inner_text() == "bone"
    assert page.locator("#answers b").count() == 0
    assert page.locator("#regions div").count() == 5
    assert page.evaluate("byId('photograph').naturalHeight") == 48
    assert not problems
