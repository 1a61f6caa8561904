"""The report's CSS. Every rule lies under one class, so none leaks into a notebook."""

SCOPE = "sklearn-bop-report"

_RULES = """
& { container-type: inline-size; box-sizing: border-box; max-width: 62em; width: 100%;
  margin: 0 auto; padding: 1.5em clamp(1em, 4%, 2.5em); background: #fff;
  color: #1f2328; font: 15px/1.5 system-ui, sans-serif; text-align: left;
  overflow-wrap: anywhere; --ink: #57606a; --tint: #f3f4f6; }
& h1, & h2 { color: inherit; font-family: inherit; font-weight: 600; border: 0; }
& h1 { font-size: 1.5em; margin: 0 0 .7em; }
& h2 { font-size: 1.15em; margin: 1.8em 0 .6em; break-after: avoid; }
& p, & ul { margin: .6em 0; text-align: left; }
& ul { padding-left: 1.3em; }
& li { margin: .25em 0; }
& code { font: .9em ui-monospace, monospace; color: inherit; background: #f3f4f6;
  padding: .1em .3em; border-radius: 3px; }
& small, & figcaption, & .bop-note { color: #57606a; font-size: .87em; }
& .bop-certified { --ink: #0067a3; --tint: #eaf4fb; }
& .bop-refuted { --ink: #b84a00; --tint: #fdf0e7; }
& .bop-inconclusive, & .bop-no-data { --ink: #57606a; --tint: #f3f4f6; }
& .bop-excluded { --ink: #6e7781; }
& .bop-verdict { padding: .5em 1.1em; border-left: 5px solid var(--ink);
  background: var(--tint); }
& .bop-verdict + p { margin-top: 1em; }
& .bop-headline { font-size: 1.2em; line-height: 1.4; }
& .bop-headline strong { color: var(--ink); }
& .bop-warning { margin: .7em 0; padding: .1em .9em; border: 2px solid #9a6700;
  background: #fff8c5; }
& dl { display: grid; grid-template-columns: 13em 1fr; gap: .35em 1em; margin: 1em 0; }
& dt, & dd { float: none; width: auto; margin: 0; padding: 0; }
& dt { font-weight: 600; }
& figure { margin: 0; }
& figcaption { margin-top: .3em; }
& .bop-row { display: grid; grid-template-columns: minmax(0, 2fr) minmax(0, 3fr);
  column-gap: 1.5em; border-bottom: 1px solid #eceef1; break-inside: avoid; }
& .bop-name { align-self: center; padding: .35em 0; line-height: 1.3; }
& .bop-name small { display: inline-block; }
& .bop-name bdi { margin-right: .4em; }
& .bop-name b { color: var(--ink); }
& .bop-strip { position: relative; min-height: 1.7em; margin-right: 1em; }
& .bop-strip > svg { position: absolute; width: 100%; height: 100%; max-width: none; }
& svg { overflow: visible; }
& .bop-scale { border: 0; margin-bottom: .5em; }
& text { font-size: 12px; fill: #57606a; text-anchor: middle; }
& .bop-grid { stroke: #eceef1; }
& .bop-zero { stroke: #c4c9d0; }
& .bop-threshold { stroke: #1f2328; stroke-width: 1.3; stroke-dasharray: 4 3; }
& .bop-bar { stroke: var(--ink); stroke-width: 2; fill: none; }
& .bop-excluded line.bop-bar { stroke-dasharray: 2 3; }
& .bop-mark { stroke: var(--ink); stroke-width: 1.5; fill: var(--ink); }
& .bop-row.bop-inconclusive .bop-mark, & .bop-excluded .bop-mark { fill: #fff; }
& .bop-overview { margin-top: 1.5em; }
& .bop-overview .bop-strip { min-height: 300px; margin-top: .7em; }
& .bop-overview small { display: block; }
& .bop-bands { stroke: #8c959f; stroke-width: 2; opacity: .4; }
& .bop-estimates { stroke: #1f2328; stroke-width: 2.5; stroke-linecap: round; }
& .bop-scroll { overflow-x: auto; }
& table { width: 100%; margin: 0; border-collapse: collapse; table-layout: auto;
  color: inherit; font-size: .93em; font-variant-numeric: tabular-nums; }
& table tbody tr:nth-child(n), & table thead { background: none; }
& table th, & table td { padding: .35em .6em; border: 0; max-width: none;
  border-bottom: 1px solid #e1e4e8; text-align: right; white-space: nowrap; }
& table thead th { border-bottom-color: #57606a; font-weight: 600; }
& table th:first-child { min-width: 9em; padding-left: 0; text-align: left;
  white-space: normal; }
& table tbody th { font-weight: 400; }
& table tr > :last-child { text-align: left; }
& table td:last-child { color: var(--ink); font-weight: 600; }
& summary { margin: .6em 0; color: #0067a3; cursor: pointer; }
& .bop-narrow { display: none; }
@container (max-width: 36em) {
& dl, & .bop-row { grid-template-columns: minmax(0, 1fr); }
& dl { gap: 0; }
& dd { margin-bottom: .5em; }
& .bop-name { padding-bottom: 0; }
& .bop-strip { margin: 0 .8em; }
& .bop-narrow { display: block; }
}
"""

CSS = _RULES.replace("&", f".{SCOPE}")
