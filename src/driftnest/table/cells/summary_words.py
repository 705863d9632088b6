"""The words that begin a row of totals. The patterns serve both Arrow and `re`."""

TOTAL = (
    r"(?:grand |sub)?totals?|totaal|total[eti]|totales|sum|summe|summa|suma|soma|somme|gesamt(?:summe)?"
    r"|razem|celkem|toplam|yhteensä|итого|всего|合计|总计|合計|합계"
    r"|summary|zusammenfassung|résumé|resumen|resumo|riepilogo|samenvatting"
)
STATISTIC = r"average|avg|mean|median|min|max|minimum|maximum|count|mittelwert|moyenne|promedio|平均"
SUMMARY_WORD = rf"(?i)^ *(?:{TOTAL}|{STATISTIC}):? *$"
