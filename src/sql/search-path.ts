/** The schemas in a value of `search_path`, as Postgres would read them. */
export function parseSearchPath(searchPath: string | null | undefined): string[] {
  return [...(searchPath ?? '').matchAll(/"((?:[^"]|"")+)"(?!")|[^\s,"]+/g)].map(
    ([word, quoted]) => quoted?.replaceAll('""', '"') ?? word.toLowerCase(),
  );
}
