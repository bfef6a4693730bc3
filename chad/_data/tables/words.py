"""The words by which chad recognises units, missing values and the labels of summary rows."""

from __future__ import annotations

import re

from chad._data.tables.numbers import is_damaged, is_value

_UNIT_NAME = re.compile(
    r"[TGMkhdcmuµμnpf]?(?:[mgslLAKNJWVCFTHSBbΩMtU]|Hz|Pa|Wh|Ah|eV|[Oo]hms?|mol|bar|cal|rad|Bq|Sv|Gy"
    r"|Da|IU|bps)|(?i:(?:kilo|centi|milli|micro|nano)?(?:met(?:er|re)|gram(?:me)?|sec(?:ond)?"
    r"|lit(?:er|re)|volt|amp(?:ere)?|watt|joule|newton|pascal|byte)s?|(?:min(?:ute)?|h(?:ou)?r|day"
    r"|week|wk|month|y(?:ea)?r|deg(?:ree)?|radian|lb|pound|mile|count|unit|dollar|euro|point|pixel"
    r"|tonne)s?|deg[cfk]|[hdyaxn]|in|inch(?:es)?|ft|feet|mi|oz|gal|mph|kph|kmh|rpm|bpm|psi|atm|torr"
    r"|mmhg|dbm?|pp[mb]|px|pcs|ha|lu?x|au|percent|pct|per|celsius|fahrenheit|kelvin|usd|eur|gbp|chf"
    r"|jpy|string|str|float|double|real|int|integer|bool|number|numeric|date|time)"
)
_BETWEEN_UNITS = re.compile(r"[-\s\d/*·^.()°º%‰$€£¥²³⁻¹]+")
_UNIT_OF_ANY_COLUMN = re.compile(
    r"(?i)[-=:_ ]*|[(\[].*|a\.u\.|units?|text|string|date|time|utc|(yy|dd|mm|hh)[-ymdhs/:. ]*"
)
_NO_READING = re.compile(
    r"(?i)n\.? ?[adv]\.?|k\.a\.|nil|nat|absent|unknown|lost|void|pending|failed|invalid|tbd|bdl|\?+"
    r"|no data|not (measured|available|detected|recorded)|--|[\u2013\u2014]"
    r"|(?-i:(?=.*\d)[-+]?[\dOolI]*[.,] ?[\dOolI]+)"  # a mistyped number, such as `l.5`
)
_TOTAL = (
    r"(sub-? ?)?total(s|e|es)?|sum|(zwischen|gesamt)?summe|(ins)?gesamt|somme|suma|soma|totaal"
    r"|totalt|summa|razem|итого|всего|合计|合計|总计"
)
SUMMARY = re.compile(
    rf"(?i)({_TOTAL}|.* total|mean|median|avg|std|st\.? ?dev|standard deviation|variance|mittelwert"
    r"|durchschnitt|moyenne|promedio|gemiddelde)[ .:=]*(\(.*\))?|Σ"
)
# These labels may also name a category or a person, so they count only in the last row.
LAST_SUMMARY = re.compile(
    rf"(?i)(({_TOTAL}|mean|average|all|overall)( .*[^_])?|sd|count|(min|max)(imum)?)[.:]?"
)


def is_unit(cell: str, is_numeric: bool = True) -> bool:
    """Tell whether a cell could be its column's unit, as `kg`, `m/s²` and `(any text)` can."""
    is_known = all(map(_UNIT_NAME.fullmatch, filter(None, _BETWEEN_UNITS.split(cell))))
    is_measure = is_numeric and is_known and not is_damaged(cell)
    return is_measure or bool(_UNIT_OF_ANY_COLUMN.fullmatch(cell))


def is_no_reading(cell: str) -> bool:
    """Tell whether a cell stands where a number should, as `n.d.`, `l.5` and `1.5 kg` do."""
    number, _, unit = cell.partition(" ")
    has_unit = is_value(number) and is_unit(unit)
    return has_unit or is_damaged(cell) or bool(_NO_READING.fullmatch(cell))
