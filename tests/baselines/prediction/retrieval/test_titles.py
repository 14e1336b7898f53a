import pytest

from tvtropes_baselines.prediction.retrieval.titles import WorkCandidate, get_title_keys, match_title

WORKS = [
    WorkCandidate("Literature/TheMoonstone", "The Moonstone", 1868, "Wilkie Collins"),
    WorkCandidate("Literature/Emma", "Emma", 1815, "Jane Austen"),
    WorkCandidate("Film/Emma1996", "Emma (1996)", 1996, "Miramax"),
    WorkCandidate("Film/Emma2020", "Emma. (2020)", 2020, ""),
    WorkCandidate("Literature/LesMiserables", "Les Misérables", None, ""),
    WorkCandidate("Literature/NineteenEightyFour", "1984", 1949, "George Orwell"),
    WorkCandidate("Literature/PrideAndPrejudice", "Pride and Prejudice", 1813, ""),
    WorkCandidate("Literature/Frankenstein", "Frankenstein", 1818, ""),
    WorkCandidate("Literature/StandByMe", "Stand by Me", None, ""),
    WorkCandidate("Literature/TheStand", "The Stand", None, ""),
    WorkCandidate("Film/Batman", "Batman", 1989, ""),
    WorkCandidate("Film/TheBatman", "The Batman", 2022, ""),
    WorkCandidate("Film/BladeRunner", "Blade Runner", 1982, ""),
    WorkCandidate("Film/RockyII", "Rocky II", 1979, ""),
    WorkCandidate("Film/MadMax", "Mad Max", 1979, ""),
    WorkCandidate("Literature/CopperTides", "Copper Tides", 2001, "Ada Finch"),
    WorkCandidate("Film/CopperTides", "Copper Tides", 2010, ""),
    WorkCandidate("Literature/TheLastFerry", "The Last Ferry", 2003, "Ada Finch"),
    WorkCandidate("Film/LowWater", "Low Water", 1950, ""),
    WorkCandidate("Literature/CopperTidesOrigins", "Copper Tides: Origins", None, ""),
    WorkCandidate("Manga/PaperCranes", "Paper Cranes", None, ""),
    WorkCandidate("Literature/Untitled", "", None, ""),
]


def find_works(title):
    return [
        work.work for work in match_title(title, lambda key: [w for w in WORKS if key in get_title_keys(w)])
    ]


@pytest.mark.parametrize(
    ("title", "work"),
    [
        ("The Moonstone", "Literature/TheMoonstone"),
        ("  moonstone ", "Literature/TheMoonstone"),
        ("MOONSTONE, THE", "Literature/TheMoonstone"),
        ('"The Moonstone"', "Literature/TheMoonstone"),
        ("TheMoonstone", "Literature/TheMoonstone"),
        ("literature/themoonstone", "Literature/TheMoonstone"),
        ("https://example.org/pmwiki/pmwiki.php/Literature/TheMoonstone?x=1", "Literature/TheMoonstone"),
        ("The Moonstone (Penguin Classics) by Wilkie Collins", "Literature/TheMoonstone"),
        ("The Moonstone (Film Noir Series, #2)", "Literature/TheMoonstone"),
        ("The Moonstone: A Novel", "Literature/TheMoonstone"),
        ("Emma (1996)", "Film/Emma1996"),
        ("emma 2020", "Film/Emma2020"),
        ("Emma (novel)", "Literature/Emma"),
        ("Emma (1815)", "Literature/Emma"),
        ("Emma by Jane Austen", "Literature/Emma"),
        ("les miserables", "Literature/LesMiserables"),
        ("1984", "Literature/NineteenEightyFour"),
        ("Nineteen Eighty-Four", "Literature/NineteenEightyFour"),
        ("Pride & Prejudice", "Literature/PrideAndPrejudice"),
        ("Frankenstein; or, The Modern Prometheus", "Literature/Frankenstein"),
        ("Stand by Me", "Literature/StandByMe"),
        ("Batman", "Film/Batman"),
        ("the batman", "Film/TheBatman"),
        ("Frankenstein by Mary Shelley", "Literature/Frankenstein"),
        ("Rocky 2", "Film/RockyII"),
        ("Frankenstein: The 1818 Text", "Literature/Frankenstein"),
        ("Emma: An Annotated Edition by Jane Austen", "Literature/Emma"),
        ("Copper Tides: Origins", "Literature/CopperTidesOrigins"),
        ("Copper Tides: Origins: The Revised Text", "Literature/CopperTidesOrigins"),
        ("The Last Ferry (Copper Tides, #2)", "Literature/TheLastFerry"),
        ("The Last Ferry: A Sea Story (Copper Tides, #2)", "Literature/TheLastFerry"),
        ("Copper Tides (Copper Tides, #1)", "Literature/CopperTides"),
        ("Slack Hour (Copper Tides, #3)", "Literature/CopperTides"),
        ("Slack Hour (Copper Tides #2.5) (2006) by Ada Finch", "Literature/CopperTides"),
        ("Slack Hour (The Copper Tides Trilogy Book 3)", "Literature/CopperTides"),
        ("Slack Hour (Harbours, #9; Copper Tides, #3)", "Literature/CopperTides"),
        ("Low Water (Copper Tides, #4)", "Literature/CopperTides"),
        ("Paper Cranes (Paper Cranes, #1)", "Manga/PaperCranes"),
        ("Untitled", "Literature/Untitled"),
    ],
)
def test_title_variant_matches_one_work(title, work):
    assert find_works(title) == [work]


def test_ambiguous_title_matches_every_candidate():
    assert find_works("Emma") == ["Literature/Emma", "Film/Emma1996", "Film/Emma2020"]
    assert find_works("Emma (film)") == ["Film/Emma1996", "Film/Emma2020"]


@pytest.mark.parametrize(
    "title",
    [
        "",
        "?",
        "Mad Max: Fury Road",
        "Blade Runner 2049",
        "The Moonstone (film)",
        "Emma (1972)",
        "Film/Emma",
        "Frankenstein by Night",
        "The Moonstone by Ann Other",
        "Mad Max (2)",
        "Mad Max (Part Two)",
        "Copper Tides: Part Two",
        "Copper Tides: The Return (film)",
        "Copper Tides: The Return (2015)",
        "Emma: A Retelling by Ann Other",
        "Slack Hour (Copper Tides)",
        "Slack Hour (Copper Tides, #3) by Ann Other",
        "Slack Hour (Mad Max, #3)",
        "Slack Hour (#1-3)",
        "(" * 9999,
    ],
)
def test_title_of_different_work_matches_nothing(title):
    assert find_works(title) == []
