"""The dataset's metadata in MLCommons' Croissant 1.0 format."""

from datetime import date
from typing import Any, get_origin

from tvtropes_books import __version__
from tvtropes_books.dataset.schema import (
    DESCRIPTION,
    SCALAR_ENTRY_FIELDS,
    SENTENCE_FIELDS,
    TABLE_FIELDS,
    Field,
)
from tvtropes_books.records import Span

_TERMS = """citeAs column equivalentProperty extract field fileObject fileProperty fileSet format includes
isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated replace samplingRate
separator source subField transform"""
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}
_DATA_TYPES = {bool: "sc:Boolean", int: "sc:Integer", float: "sc:Float", tuple[Span, ...]: "sc:Integer"}


def build_croissant_metadata(name: str, report: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON-LD document for the dataset `name`, given the contents of its report.json."""
    table_names = [split for split, counts in report["splits"].items() if counts["entries"]]
    table_names += [table for table, counts in report["tables"].items() if counts["rows"]]
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": name,
        "description": DESCRIPTION,
        "url": "https://tvtropes.org",
        "license": "https://creativecommons.org/licenses/by-nc-sa/3.0/",
        "creator": {"@type": "sc:Organization", "name": _get_creator(report)},
        "citeAs": f"{name}, by {_get_creator(report)}, built with tvtropes-books {__version__}",
        "version": f"{report['format_version']}.0.0",
        "datePublished": date.today().isoformat(),
        "distribution": [
            _build_file_object(f"{table_name}.parquet", report["files"]) for table_name in table_names
        ],
        "recordSet": [_build_record_set(table_name) for table_name in table_names],
    }


def _get_creator(report: dict[str, Any]) -> str:
    return "tvtropes-books (model-written)" if report["settings"]["sample"] else "TV Tropes contributors"


def _build_file_object(name: str, files: dict[str, Any]) -> dict[str, Any]:
    return {
        "@type": "cr:FileObject",
        "@id": name,
        "name": name,
        "contentUrl": name,
        "contentSize": f"{files[name]['bytes']} B",
        "encodingFormat": "application/x-parquet",
        "sha256": files[name]["sha256"],
    }


def _build_record_set(name: str) -> dict[str, Any]:
    """Return the record set of the split or table `name`."""

    def build_field(path: str, field: Field, **source: Any) -> dict[str, Any]:
        column = {"fileObject": {"@id": f"{name}.parquet"}, "extract": {"column": path.partition("/")[0]}}
        return {
            "@type": "cr:Field",
            "@id": f"{name}/{path}",
            "description": field.description,
            "dataType": _DATA_TYPES.get(field.value_type, "sc:Text"),
            "source": column | source,
            **({"repeated": True} if get_origin(field.value_type) is tuple else {}),
        }

    fields = [build_field(path, field) for path, field in TABLE_FIELDS.get(name, SCALAR_ENTRY_FIELDS).items()]
    if name not in TABLE_FIELDS:
        subfields = [
            build_field(f"sentences/{path}", field, transform={"jsonPath": path})
            for path, field in SENTENCE_FIELDS.items()
        ]
        fields.append(
            {"@type": "cr:Field", "@id": f"{name}/sentences", "repeated": True, "subField": subfields}
        )
    return {
        "@type": "cr:RecordSet",
        "@id": name,
        "name": name,
        "key": {"@id": fields[0]["@id"]},
        "field": fields,
    }
