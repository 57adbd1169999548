// Sets text side by side in as many columns as a terminal has. Colours take up none, and a Chinese letter two.
import stringWidth from 'string-width';
import wrapAnsi from 'wrap-ansi';

export type Alignment = 'left' | 'right';

const GAP = '  ';

/** As many parts on a line as fit, and the rest indented. None is broken, so a path can still be clicked. */
export function flow(parts: readonly string[], width: number): string {
  return fill(parts, (line, part) => stringWidth(['', ...line, part].join(GAP)) <= width)
    .map((line) => line.join(GAP))
    .join(`\n${GAP}`);
}

/**
 * A table whose first row is its header. One that is too wide goes on below itself, with its first
 * column repeated. Where that column leaves too little room, each row is a list instead.
 */
export function tabulate(
  rows: readonly (readonly string[])[],
  alignments: readonly Alignment[],
  width: number,
): string {
  const columns = alignments.map((alignment, column) =>
    aligned(
      rows.map((row) => row[column] ?? ''),
      alignment,
    ),
  );
  const [names = [], ...figures] = columns;
  const draw = (band: readonly string[][]) =>
    names.map((name, row) => [name, ...band.map((cells) => cells[row])].join(GAP).trimEnd());
  const fits = (band: readonly string[][]) => draw(band).every((line) => stringWidth(line) <= width);

  if (fits(figures)) return draw(figures).join('\n');
  const bands = fill(figures, (band, next) => fits([...band, next]));
  const isReadable = stringWidth(names[0] ?? '') <= width * 0.6 && bands.every(fits);
  return isReadable ? bands.map((band) => draw(band).join('\n')).join('\n\n') : listed(rows, width);
}

/** The start of some text, up to a width. */
export function clipToWidth(text: string, width: number): string {
  let clipped = '';
  for (const character of text) {
    if (stringWidth(clipped + character) > width) break;
    clipped += character;
  }
  return clipped;
}

function listed([header = [], ...rows]: readonly (readonly string[])[], width: number): string {
  const item = ([name = '', ...cells]: readonly string[]) => {
    const labelled = cells.flatMap((cell, column) =>
      cell ? [header[column + 1], cell].filter(Boolean).join(': ') : [],
    );
    return `${wrapAnsi(name, width)}\n${GAP}${flow(labelled, width)}`;
  };
  return [wrapAnsi(header[0] ?? '', width), ...rows.map(item)].join('\n');
}

function aligned(cells: readonly string[], alignment: Alignment): string[] {
  const widest = Math.max(...cells.map(stringWidth));
  return cells.map((cell) => {
    const padding = ' '.repeat(widest - stringWidth(cell));
    return alignment === 'left' ? cell + padding : padding + cell;
  });
}

/** Cuts a list into runs, each as long as `hasRoom` allows and at least one long. */
function fill<T>(items: readonly T[], hasRoom: (run: readonly T[], next: T) => boolean): T[][] {
  const runs: T[][] = [];
  for (const item of items) {
    const last = runs.at(-1);
    if (last && hasRoom(last, item)) last.push(item);
    else runs.push([item]);
  }
  return runs;
}
