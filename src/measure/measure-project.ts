import { at } from '../collections.js';
import { corporaOf } from '../corpus/corpus.js';
import { forecast } from '../corpus/forecast.js';
import type { Groundwork } from '../corpus/groundwork.js';
import { SavedBuilds } from './saved/saved-builds.js';
import { measure, type Schedule } from './schedule.js';
import type { Conditions } from './servers.js';

/** Measures a project's candidates on all of its corpora, with one groundwork for each server. */
export async function measureProject(
  groundworks: readonly Groundwork[],
  conditions: Conditions,
  schedule: Schedule,
) {
  const stations = [];
  for (const groundwork of groundworks) stations.push({ groundwork, corpora: await corporaOf(groundwork) });
  const first = at(stations, 0);
  const notices = await forecast(first.corpora, first.groundwork, { ...schedule, servers: stations.length });
  for (const notice of notices) schedule.notice(notice);
  const saved = await SavedBuilds.open(first, conditions, schedule.notice);
  return { ...first, measurements: await measure(stations, saved, schedule).catch(saved.sayHowToGoOn) };
}
