import { METHOD_PATTERN } from '../../core/index.js';
import type { Session } from '../session.js';

const SCAN_SETTINGS = `SELECT name, current_setting(name) AS value FROM pg_settings
  WHERE name ~ '^${METHOD_PATTERN}[.]' OR name IN ('plan_cache_mode', 'enable_indexscan')`;

/**
 * Reads the session's values of the settings that decide how a vector index is scanned. pgvector
 * must be loaded. A setting that the server's version lacks is absent.
 */
export async function readScanSettings(database: Session): Promise<Map<string, string>> {
  const rows = await database.query<{ name: string; value: string }>(SCAN_SETTINGS);
  return new Map(rows.map(({ name, value }) => [name, value]));
}
