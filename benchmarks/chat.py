"""Chat with a run about a photograph, through Python and HTTP: reading the image, and then each answer."""

import itertools
from pathlib import Path

import requests
from common import arguments, latencies, report, serving, timed

import training

args = arguments(__doc__, run="a dialog or VQA run", image="a photograph").parse_args()
NOUNS = "dog man table car tree window plate bus cat horse kite clock".split()  # noqa: SIM905
FORMS = "is there a {} near it", "what color is the {}", "where is the {} going", "how many {}s can you see"
questions = [form.format(noun) for form, noun in itertools.product(FORMS, NOUNS)]
chat = training.Chat(training.open_run(args.run))
chat.about(args.image).ask("what is it")
seconds, conversation = timed(chat.about, args.image)
report("reading the photograph", ms=1000 * seconds)
report("an answer to a new question, Python", **latencies(conversation.ask, questions[::2]))

with serving("--run", args.run) as site, requests.Session() as session:
    upload = {"params": {"run": Path(args.run).resolve().name}, "headers": {"Content-Type": "application/octet-stream"}}
    name = session.post(f"{site}/api/chat/photograph", Path(args.image).read_bytes(), **upload).json()["conversation"]

    def ask(question):
        session.post(f"{site}/api/chat/question", json={"conversation": name, "question": question}).raise_for_status()

    ask("what is it")
    report("an answer to a new question, HTTP", **latencies(ask, questions[1::2]))
