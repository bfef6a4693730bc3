"""The words by which a row of units, a missing value and a summary row are recognised."""

from __future__ import annotations

import re

from chad._data.tables.numbers import is_spoiled

_PREFIXED = (
    r"[TGMkhdcmuµμnpf]?(?:m|g|s|l|L|A|K|N|J|W|V|C|F|T|H|S|B|b|Hz|Pa|Wh|Ah|eV|Ω|[Oo]hms?|mol|M|bar"
    r"|cal|rad|Bq|Sv|Gy|Da|t|U|IU|bps)"
)
_SPELLED = (
    r"(?:kilo|centi|milli|micro|nano)?(?:met(?:er|re)|gram(?:me)?|sec(?:ond)?|lit(?:er|re)|volt"
    r"|amp(?:ere)?|watt|joule|newton|pascal|byte)s?|(?:min(?:ute)?|h(?:ou)?r|day|week|wk|month"
    r"|y(?:ea)?r|deg(?:ree)?|radian|lb|pound|mile|count|unit|dollar|euro|point|pixel|tonne)s?"
    r"|deg[cfk]|[hdyaxn]|in|inch(?:es)?|ft|feet|mi|oz|gal|mph|kph|kmh|rpm|bpm|psi|atm|torr|mmhg|db"
    r"|dbm|ppm|ppb|px|pcs|ha|lux|lx|au|a\.u|percent|pct|per|celsius|fahrenheit|kelvin|usd|eur|gbp"
    r"|chf|jpy|utc|text|string|str|float|double|real|int|integer|bool|number|numeric|date|time"
)
_UNIT_NAME = re.compile(rf"{_PREFIXED}|(?i:{_SPELLED})")
_BETWEEN_UNITS = re.compile(r"[-\s\d/*·^.()°º%‰$€£¥²³⁻¹]+")
_SURELY_UNIT = re.compile(r"[-=:_ ]+|[(\[].*|a\.u\.|(?i:(?:yy|dd|mm|hh)[-ymdhs/:. ]*)")
_NO_READING = re.compile(
    r"n\.? ?[adv]\.?|k\.a\.|nil|nat|absent|unknown|lost|void|pending|failed|invalid|tbd|bdl|\?+"
    r"|no data|not (?:measured|available|detected|recorded)|--|[\N{EN DASH}\N{EM DASH}]",
    re.IGNORECASE,
)

_TOTAL = (
    r"(?:sub-? ?)?total(?:s|e|es)?|sum|(?:zwischen|gesamt)?summe|(?:ins)?gesamt|somme|suma|soma"
    r"|totaal|totalt|summa|razem|итого|всего|合计|合計|总计"
)
# These labels are a summary's wherever they stand, and so is `North Total`.
SUMMARY = re.compile(
    rf"(?:{_TOTAL}|.* total|mean|median|avg|std|st\.? ?dev|standard deviation|variance|mittelwert"
    r"|durchschnitt|moyenne|promedio|gemiddelde)[ .:=]*(?:\(.*\))?|Σ",
    re.IGNORECASE,
)
# These may name a category or a person. They count only in the last rows.
PERHAPS_SUMMARY = re.compile(
    rf"(?:(?:{_TOTAL}|mean|average|all|overall)(?: .*)?"
    r"|sd|count|(?P<end>m(?:in|ax))(?:imum)?)[.:]?",
    re.IGNORECASE,
)


def is_unit(cell: str) -> bool:
    """Tell whether a cell could stand in a row of units, as `kg`, `m/s²` and `(any text)` can."""
    names = filter(None, _BETWEEN_UNITS.split(cell))
    return bool(_SURELY_UNIT.fullmatch(cell)) or (
        not is_spoiled(cell) and all(map(_UNIT_NAME.fullmatch, names))
    )


def is_no_reading(cell: str) -> bool:
    """Tell whether a cell is what people write in place of a number that they do not have."""
    return is_spoiled(cell) or bool(_NO_READING.fullmatch(cell))
