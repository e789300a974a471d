import { describeScriptErrors } from './script-error-scenarios.ts';

describeScriptErrors({});
