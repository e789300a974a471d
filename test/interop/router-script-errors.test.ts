import { describeScriptErrors } from '../router/core/script-error-scenarios.ts';

describeScriptErrors({ reference: 'valkey' });
