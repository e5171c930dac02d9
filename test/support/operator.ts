import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { ROOT } from './processes.js';
import { direct, until } from './sandbox.js';

/** The example operator's folder. */
export const OPERATOR = `${ROOT}fixtures/operator`;

export const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

export const operatorManifest = (file: string) => parse(readFileSync(`${OPERATOR}/${file}`, 'utf8'));

/** The path of a namespace's Greetings. */
export const greetings = (namespace: string) =>
  `/apis/kdevproxy.example/v1/namespaces/${namespace}/greetings`;

/** Makes sure that a cluster of the shared sandbox serves Greetings. */
export async function installGreetings(context: string): Promise<void> {
  const crd = operatorManifest('crd.yaml');
  await direct(context).create(CRDS, crd);
  await until(context, `${CRDS}/${crd.metadata.name}`, ({ status }) =>
    status.conditions?.some(
      (condition: any) => condition.type === 'Established' && condition.status === 'True',
    ),
  );
}

export async function createGreeting(context: string, namespace: string, name: string, message = 'hello') {
  const greeting = {
    apiVersion: 'kdevproxy.example/v1',
    kind: 'Greeting',
    metadata: { name },
    spec: { message },
  };
  const { status, body } = await direct(context).create(greetings(namespace), greeting);
  if (status !== 201) throw new Error(`cannot create a Greeting in ${context}: ${body.message ?? body}`);
  return body;
}

/** Waits until the Greeting's status has caught up with its spec. Its ConfigMap has the same name. */
export const untilReconciled = (context: string, namespace: string, name: string) =>
  until(
    context,
    `${greetings(namespace)}/${name}`,
    ({ metadata, status }) => status?.observedGeneration === metadata.generation,
  );
