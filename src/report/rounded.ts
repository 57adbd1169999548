/** Drops the digits that are only noise. It also makes a report equal to what its JSON reads back as. */
export function rounded<T>(report: T): T {
  const round = (_: string, value: unknown) =>
    typeof value === 'number' && !Number.isInteger(value) ? Number(value.toPrecision(6)) : value;
  return JSON.parse(JSON.stringify(report, round)) as T;
}
