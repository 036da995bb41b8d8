"""Ready-made stop lists. The built-in one is English function words, by word class."""

from streamidx.errors import missing_extra

_CLASSES = {
    "articles and determiners": """a an the this that these those each every either neither some any no all
        both few several many much more most other another such same own""",
    # Not "us" or "mine", which people search for in their other senses.
    "pronouns": """i me my myself we our ours ourselves you your yours yourself yourselves he him his himself
        she her hers herself it its itself they them their theirs themselves anyone anybody anything someone
        somebody something everyone everybody everything nobody nothing none""",
    "question words": "what which who whom whose when where why how whether whatever whichever whoever",
    "auxiliaries and modals": """be am is are was were been being have has had having do does did doing can
        cannot could may might must shall should will would""",
    "what an apostrophe leaves": """'s 't 'd 'm ll re ve isn aren wasn weren hasn hadn don doesn didn couldn
        shouldn wouldn mustn""",
    "prepositions": """about above across after against along among around as at before behind below beneath
        beside between beyond by despite down during except for from in into of off on onto out over per since
        through throughout to toward towards under until up upon via with within without""",
    "conjunctions": "and but or nor so yet if then else than because although though while whereas unless",
    "grammatical adverbs": """not here there also too very only just even quite rather again once ever however
        therefore thus hence""",
}


def built_in_english() -> frozenset[str]:
    return frozenset(" ".join(_CLASSES.values()).split())


def first_built_in_english() -> frozenset[str]:
    """Under version 1 of the rules, which cannot tell the d of "she'd" from that of "vitamin D"."""
    return frozenset(word.removeprefix("'") for word in built_in_english())


def scikit_learn_english() -> frozenset[str]:
    try:
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
    except ImportError:
        raise missing_extra("scikit-learn's list of stop words", "sklearn") from None
    return frozenset(ENGLISH_STOP_WORDS)
