import pytest
from huggingface_hub import EvalResult, ModelCard, ModelCardData
from sklearn.dummy import DummyClassifier
from skops.card import Card

from sklearn_bop import add_to_model_card, audit_predictions

HEADING = "## Personalization audit"


@pytest.fixture
def refuted(counted):
    return counted({"a|b": (1000, 50, 200), "Zoë": (1000, 200, 50)})


@pytest.fixture
def certified(counted):
    return counted({"a": (1000, 200, 50)})


def hub_card(text="# Triage\n\nAbout the model.\n"):
    return ModelCard(f"---\nlicense: mit\n---\n{text}")


def reloaded(card, tmp_path):
    card.save(tmp_path / "README.md")
    return ModelCard.load(tmp_path / "README.md")


def results(card):
    return {result.metric_type: result for result in card.data.eval_results}


def test_skops_card(refuted, certified, tmp_path, parse_markdown):
    card = Card(DummyClassifier(), model_diagram=False)
    assert add_to_model_card(certified, card) is card
    card.add(Afterword="The end.")
    add_to_model_card(refuted, card).save(tmp_path / "README.md")
    saved = (tmp_path / "README.md").read_text("utf-8")
    assert saved.count("# Personalization audit") == 1
    assert "CERTIFIED" not in saved
    assert saved.index("REFUTED") < saved.index("The end.")
    assert parse_markdown(saved).rows[-3:] == parse_markdown(refuted.to_markdown()).rows


def test_skops_section_keeps_the_authors_text(refuted, certified):
    card = Card(DummyClassifier(), model_diagram=False).add(Fairness="Our note.")
    add_to_model_card(certified, card, section="Fairness")
    section = card.select("Fairness")
    section.content = f"Our foreword.\n\n{section.content}"
    add_to_model_card(refuted, card, section="Fairness")
    body = refuted.to_markdown().removeprefix(HEADING).strip()
    assert section.content == f"Our foreword.\n\n{body}\n\nOur note."


@pytest.mark.parametrize("name", ["folded", "self", "race/sex", "/", "<b>*x*", "a\\"])
def test_any_skops_section_name_is_text(refuted, certified, parse_markdown, name):
    card = Card(DummyClassifier(), template=None, model_diagram=False)
    for audit in certified, refuted:
        add_to_model_card(audit, card, section=name)
    page = parse_markdown(card.render())
    assert page.text.startswith(f"{name} PERSONALIZE")
    assert "CERTIFIED" not in page.text


def test_a_skops_subsection_replaces_the_placeholder_but_no_table(certified):
    card = Card(DummyClassifier(), model_diagram=False).add_table(Sizes={"n": [1]})
    key = "Model description/Evaluation Results"
    add_to_model_card(certified, card, section=key)
    assert card.select(key).content == certified.to_markdown()[len(HEADING) :].strip()
    with pytest.raises(ValueError, match="is a plot or a table"):
        add_to_model_card(certified, card, section="Sizes")


def test_a_saved_skops_card_can_be_updated_as_a_hub_card(refuted, certified, tmp_path):
    card = add_to_model_card(certified, Card(DummyClassifier(), model_diagram=False))
    text = add_to_model_card(refuted, reloaded(card, tmp_path)).text
    assert text.count("Personalization audit") == 1
    assert "REFUTED" in text
    assert "CERTIFIED" not in text


def test_hub_card_survives_saving(refuted, tmp_path):
    card = reloaded(add_to_model_card(refuted, hub_card()), tmp_path)
    assert card.text == "# Triage\n\nAbout the model.\n\n" + refuted.to_markdown()
    assert card.data.license == "mit"
    values = {name: r.metric_value for name, r in results(card).items()}
    assert values.pop("bop_recommendation").split("; ")[0] == "selective"
    assert values == {
        "bop_verdict": "refuted",
        "bop": -0.15,
        "bop_low": refuted.bop_interval[0],
        "bop_high": refuted.bop_interval[1],
        "bop_blind": 0.875,
        "bop_personalized": 0.875,
        "bop_finding": "harms_some",
        "bop_gain": 0,
        "bop_gain_low": refuted.impact.gain_interval[0],
        "bop_gain_high": refuted.impact.gain_interval[1],
        "bop_max_harm": refuted.impact.max_harm,
        "bop_max_benefit": refuted.impact.max_benefit,
        "bop_margin": pytest.approx(0.125 / 20),
    }


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_twice_replaces_and_keeps_the_authors_work(
    refuted, certified, tmp_path, newline
):
    own = EvalResult("text-classification", "imdb", "IMDb", "f1", 0.9)
    metadata = ModelCardData(model_name="triage", eval_results=[own]).to_yaml()

    def written(audit):
        report = audit.to_markdown().replace(HEADING, f"{HEADING}\n\nOur foreword.")
        return f"# Triage\n\n{report}\nOur comment.\n\n## Licence\n"

    content = f"---\n{metadata}\n---\n{written(certified)}".replace("\n", newline)
    card = reloaded(add_to_model_card(certified, ModelCard(content)), tmp_path)
    card = reloaded(add_to_model_card(refuted, card), tmp_path)
    assert card.text == written(refuted).replace("\n", newline)
    assert (card.data.model_name, card.data.eval_results[0]) == ("triage", own)
    assert len(card.data.eval_results) == 15
    assert results(card)["bop_verdict"].metric_value == "refuted"


def test_sections_keep_several_audits_apart(refuted, certified, tmp_path):
    card = add_to_model_card(refuted, hub_card(), section="Audit [2024]")
    add_to_model_card(refuted, card)
    card = add_to_model_card(
        certified, reloaded(card, tmp_path), section="Audit [2024]"
    )
    assert card.text.count("CERTIFIED") == card.text.count("REFUTED") == 1
    verdicts = {
        r.dataset_config: r.metric_value
        for r in card.data.eval_results
        if r.metric_type == "bop_verdict"
    }
    assert verdicts == {"Audit [2024]": "certified", "Personalization audit": "refuted"}


@pytest.mark.parametrize("block", ["```\n{}\n```", "<!--\n{}\n-->", "<!-- a --> b"])
def test_a_heading_is_filled_unless_it_is_not_rendered(certified, block):
    code = block.format(HEADING) + "\n\n"
    card = add_to_model_card(certified, hub_card(f"{code}{HEADING}\nOur note.\n"))
    assert card.text == f"{code}{certified.to_markdown()}\nOur note.\n"


def test_an_underlined_heading_is_a_heading(refuted, certified):
    heading, licence = "Personalization audit\n---", "Licence\n===\n\nMIT\n"
    card = add_to_model_card(certified, hub_card(f"{heading}\n{licence}"))
    body = refuted.to_markdown().removeprefix(HEADING)
    assert add_to_model_card(refuted, card).text == f"{heading}{body}\n{licence}"


def test_a_stray_carriage_return_moves_no_line(refuted, certified):
    card = hub_card(f"a\rb\rc\n\n{certified.to_markdown()}")
    assert (
        add_to_model_card(refuted, card).text == f"a\rb\rc\n\n{refuted.to_markdown()}"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            f"{HEADING}\n\n**CERTIFIED:** all is well.\n",
            "earlier audit that was edited",
        ),
        (f"{HEADING}\n\n{HEADING}\n", "2 sections named"),
        ("<!-- to do\n", "ends inside a comment"),
        ("```python\n", "ends inside a comment or a block of code"),
    ],
)
def test_an_unclear_card_is_refused_and_left_alone(refuted, text, message):
    card = hub_card(text)
    with pytest.raises(ValueError, match=message):
        add_to_model_card(refuted, card)
    assert str(card) == str(hub_card(text))


def test_metadata_carry_the_verdicts_qualifications(counted, tmp_path):
    groups = {"a": (1000, 200, 50), "few": (30, 0, 30)}
    audit = counted(groups, source="training_rows", min_group_size=50)
    found = results(reloaded(add_to_model_card(audit, hub_card()), tmp_path))
    verdict, coverage, *warnings = found["bop_verdict"].metric_value.split("; ")
    assert verdict.startswith("certified (void")
    assert "1 of 2" in coverage
    assert len(warnings) == 2
    action, *limits = found["bop_recommendation"].metric_value.split("; ")
    assert (action, limits[-2:]) == ("undecided", warnings)
    assert "approximate" in found["bop_low"].metric_name
    assert found["bop"].metric_args["approximate"] is True


def test_an_infinite_bound_is_left_out_of_the_metadata(regression, tmp_path):
    audit = regression({"big": 2000, "small": 5})
    found = results(reloaded(add_to_model_card(audit, hub_card()), tmp_path))
    assert "bop_low" not in found
    assert found["bop_verdict"].metric_value == "inconclusive (approximate)"
    assert found["bop_high"].task_type == "tabular-regression"


def test_an_audit_that_is_commented_out_is_left_there(refuted, certified):
    old = certified.to_markdown().removeprefix(HEADING)
    card = add_to_model_card(refuted, hub_card(f"{HEADING}\n<!--{old}-->\n"))
    assert card.text == f"{refuted.to_markdown()}\n<!--{old}-->\n"


def test_an_audit_from_an_earlier_release_is_replaced(refuted):
    old = "**CERTIFIED:** the only group gains.\n\nMade with sklearn-bop 0.1.0."
    card = add_to_model_card(refuted, hub_card(f"{HEADING}\n\n{old}\n"))
    assert card.text == refuted.to_markdown()


@pytest.mark.parametrize("setting", [{"folded": True}, {"visible": False}])
@pytest.mark.parametrize("section", ["A/Audit", "A/B/Audit"])
def test_a_parent_that_would_hide_the_audit_is_refused(certified, setting, section):
    card = Card(DummyClassifier(), template=None, model_diagram=False)
    vars(card.add(**{"A": "", "A/B": ""}).select("A")).update(setting)
    with pytest.raises(ValueError, match="'A' is folded or hidden"):
        add_to_model_card(certified, card, section=section)


def test_metadata_hold_the_decision_rule(tmp_path):
    rule = {"threshold": 0.137, "capacity": 0.5}
    audit = audit_predictions(
        [0, 1], [0.1, 0.2], [0.3, 0.4], group_features=["a", "a"], **rule
    )
    found = results(reloaded(add_to_model_card(audit, hub_card()), tmp_path))
    assert rule.items() <= found["bop_verdict"].metric_args.items()


def test_bad_arguments(certified):
    with pytest.raises(TypeError, match=r"got a str\. Load a file"):
        add_to_model_card(certified, "README.md")
    with pytest.raises(TypeError, match="audit must be an Audit, but got a ModelCard"):
        add_to_model_card(hub_card(), certified)
    with pytest.raises(ValueError, match="section must be a title on one line"):
        add_to_model_card(certified, hub_card(), section="a\nb")
