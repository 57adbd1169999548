import type { StoredReport } from '../../core/index.js';
import { recommendationHeadline } from '../figures.js';
import { buildsSection } from './builds.js';
import { decisionSection } from './decision.js';
import { evidenceSection, findingsSection } from './evidence.js';
import { heatMapSection } from './heat-map.js';
import { growthWarnings, noSizeSweepSection, searchSection, sizeSweepSection } from './ladder.js';
import { bullets, section } from './markup.js';
import { page } from './page.js';
import { proofsSection } from './proofs.js';
import { scopeSizesSection } from './scope-sizes.js';
import { starvationSection } from './starvation.js';
import { tradeOffSection } from './trade-off.js';

export function renderHtml(report: StoredReport): string {
  return page(
    `${recommendationHeadline(report)} · advisor`,
    decisionSection(report, 'search' in report ? growthWarnings(report) : []),
    starvationSection(report),
    tradeOffSection(report),
    heatMapSection(report),
    buildsSection(report),
    scopeSizesSection(report),
    'search' in report ? [sizeSweepSection(report), searchSection(report)] : noSizeSweepSection(),
    proofsSection(report),
    findingsSection(report),
    section('limits', 'What this run cannot show', bullets(report.limits)),
    evidenceSection(report),
  );
}
