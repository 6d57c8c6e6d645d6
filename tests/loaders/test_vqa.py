import json
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg import read_questions
from kg.errors import InputError
from kg.questions import Question
from loaders import VQA
from loaders.vqa.answers import accuracy, matches, normalise
from loaders.vqa.dataset import common_answers
from tests.support import write_questions, write_visdial


@given(st.lists(st.sampled_from(["2", "two", "Two.", "3", "a cat", "cat"]), min_size=10, max_size=10))
def test_accuracy_is_the_mean_over_the_ways_to_leave_one_out(truths):
    compared = [normalise(each) for each in truths] if len(set(truths)) > 1 else truths
    expected = sum(min(others.count("2") / 3, 1) for others in combinations(compared, 9)) / 10
    assert accuracy(matches("2", truths), 10) == pytest.approx(expected)


def test_batches_join_answers_and_images_by_id(store, tmp_path):
    store.import_files(write_visdial(tmp_path)[1], "regions")
    table, files = store.open("regions"), write_questions(tmp_path)
    batch = VQA(read_questions(files[::-1]), table, ["cat", "yes", "bone"]).__getitems__([5, 0])
    assert batch.target.tolist() == [[pytest.approx(0.6), 0, 1], [0, 1, 0]]
    assert batch.regions[0, batch.region_mask[0]].tolist() == table.values[table.rows(table.index["3"])].tolist()
    with pytest.raises(InputError, match=r"question 130 \(image 13\).*no regions"):
        VQA(read_questions(write_questions(tmp_path, 13)), table)


def test_annotations_of_another_split_are_refused(tmp_path):
    with pytest.raises(InputError, match="not among the questions"):
        read_questions([write_questions(tmp_path, 2)[0], write_questions(tmp_path, 3, "other")[1]])
    (tmp_path / "dialogs.json").write_text(json.dumps({"data": {}}))
    with pytest.raises(InputError, match="neither"):
        read_questions(tmp_path / "dialogs.json")


@pytest.mark.parametrize(
    "text",
    [
        'image,question,answer\n007.png,"Red, or blue?",red\nb.jpg,How many?,2\n',
        '\ufeffMy questions\r\n\r\nAnswer;Image ID;QUESTION\r\nred;007.png;Red, or blue?\r\n;;\r\n2;b.jpg;"How many?"',
        "file_name\tquestion\tanswer_1\tanswer_2\tlabel\n007.png\tRed, or blue?\tred\nb.jpg\tHow many?\t\t2\tchecked\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    (tmp_path / "q.csv").write_bytes(text.encode())
    found = [
        (each.question_id, each.image_id, each.question, each.answers) for each in read_questions(tmp_path / "q.csv")
    ]
    assert found == [(1, "007.png", "Red, or blue?", ["red"]), (2, "b.jpg", "How many?", ["2"])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg,what,red\n", "names its columns"),
        ("image,question,answer\na.jpg,red, or blue,red\n", "line 2.*quotes"),
        ("image,question,answer\n", "no questions"),
        ("id,image,question\n4,a,b\n4,c,d\n", "line 3.*id 4"),
        ("image,question\na," + "x" * 3000, "line 2.*limit"),
    ],
)
def test_a_bad_table_is_named(tmp_path, text, message):
    (tmp_path / "q.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_questions(tmp_path / "q.csv")


def test_an_answer_keeps_its_commonest_spelling_so_that_unanimous_answers_match():
    questions = [
        Question(n, n, "", said) for n, said in enumerate((["T-shirt"] * 10, ["t shirt", "t shirt", "no"], ["No"]))
    ]
    assert common_answers(questions, 1) == {"T-shirt": 2, "no": 1}
