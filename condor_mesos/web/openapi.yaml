openapi: 3.1.0
info:
  title: condor-mesos
  version: "1"
  license: {name: Apache-2.0, identifier: Apache-2.0}
  description: |
    Every scheduler serves this API. One that does not lead answers 503 wherever the leader is needed.

    A request may have 16384 bytes of headers, counting its first line, and 4096 bytes of body. One that reaches either
    limit gets 431 or 413, as plain text. No route under /api reads a body.

    Times are seconds since 1970. Memory and disk are in MiB. A later release may add keys, states and codes.
security:
  - login: []

paths:
  /api/v1/status:
    get:
      operationId: status
      summary: What the leader knew and decided in its last pass
      responses:
        <<: &reading
          "401": {$ref: "#/components/responses/NoLogin"}
          "503": {$ref: "#/components/responses/Unavailable"}
        "200":
          description: The status.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
  /api/v1/why:
    get:
      operationId: why
      summary: Why the idle and held jobs wait
      responses:
        <<: *reading
        "200": &why
          description: A cause and advice for each group of jobs.
          content: {application/json: {schema: {$ref: "#/components/schemas/Why"}}}
  /api/v1/why/{job}:
    get:
      operationId: whyJob
      summary: Why a job, or a cluster of jobs, waits
      parameters:
        - name: job
          in: path
          required: true
          schema: {type: string, pattern: '^[0-9]{1,9}(\.[0-9]{1,9})?$'}
          example: "1.0"
      responses:
        <<: *reading
        "200": *why
        "400": {$ref: "#/components/responses/Malformed"}
        "404": {$ref: "#/components/responses/Unknown"}
  /api/v1/logs/{name}:
    get:
      operationId: logs
      summary: The end of a worker's HTCondor logs, or of the console of a VM that never joined
      parameters: [$ref: "#/components/parameters/Name"]
      responses:
        <<: *reading
        "200":
          description: The logs. Those of the last workers and VMs are kept after they have gone.
          content: {application/json: {schema: {$ref: "#/components/schemas/Logs"}}}
        "404": {$ref: "#/components/responses/Unknown"}
  /api/v1/events:
    get:
      operationId: events
      summary: What was decided, and why
      parameters:
        - name: after
          in: query
          description: Only events with a higher id.
          schema: {type: integer, minimum: 0, maximum: 9999999999999999999, default: 0}
        - name: limit
          in: query
          description: Only so many of the newest.
          schema: {type: integer, minimum: 0, maximum: 9999999999999999999, default: 100}
      responses:
        <<: *reading
        "400": {$ref: "#/components/responses/Malformed"}
        "200":
          description: The events, oldest first.
          content: {application/json: {schema: {$ref: "#/components/schemas/Events"}}}
  /api/v1/usage:
    get:
      operationId: usage
      summary: Core-hours used and idle
      responses:
        <<: *reading
        "200":
          description: The totals, which outlive a failover.
          content: {application/json: {schema: {$ref: "#/components/schemas/Usage"}}}
  /api/v1/ledger/usage:
    get:
      operationId: ledgerUsage
      summary: Paid, used and idle core-hours for any period, from the ledger
      parameters:
        - {name: by, in: query, schema: {type: string, enum: [user, pool, day], default: user}}
        - {name: since, in: query, description: "The first day, in UTC.", schema: {type: string}, example: "2027-01-01"}
        - {name: until, in: query, description: The last day., schema: {type: string}, example: "2027-01-31"}
      responses:
        <<: &asking
          <<: *reading
          "400": {$ref: "#/components/responses/Malformed"}
          "404": {$ref: "#/components/responses/Unknown"}
        "200":
          description: The sums. Jobs that are running count until now.
          content: {application/json: {schema: {$ref: "#/components/schemas/LedgerUsage"}}}
  /api/v1/ledger/report:
    get:
      operationId: ledgerReport
      summary: What finished jobs asked for and used
      parameters:
        - {name: job, in: query, description: "A job or a cluster. With it, the others are ignored.", schema: {type: string}}
        - {name: user, in: query, description: "Unset, all users.", schema: {type: string}}
        - {name: month, in: query, description: "Unset, the last 30 days.", schema: {type: string}, example: "2027-01"}
      responses:
        <<: *asking
        "200":
          description: The report.
          content: {application/json: {schema: {$ref: "#/components/schemas/JobReport"}}}
  /api/v1/ledger/link:
    post:
      operationId: link
      summary: Make a user's personal link
      parameters:
        - {name: user, in: query, required: true, schema: {type: string}}
        - {name: valid_for, in: query, description: "Unset, 7 days. At most 90.", schema: {type: string}, example: 1d}
      responses:
        <<: *asking
        "403": {$ref: "#/components/responses/Refused"}
        "200":
          description: The link. Its token follows the `#`.
          content: {application/json: {schema: {$ref: "#/components/schemas/Link"}}}
  /api/v1/me/jobs:
    get:
      operationId: ownJobs
      summary: The running, waiting and held jobs of a link's user
      security: [link: []]
      responses:
        <<: *asking
        "200":
          description: Their jobs.
          content: {application/json: {schema: {$ref: "#/components/schemas/OwnJobs"}}}
  /api/v1/me/usage:
    get:
      operationId: ownUsage
      summary: The usage and the report of a link's user
      security: [link: []]
      responses:
        <<: *asking
        "200":
          description: Their last 30 days.
          content: {application/json: {schema: {$ref: "#/components/schemas/OwnUsage"}}}
  /api/v1/history:
    get:
      operationId: history
      summary: Jobs and cores over the last day
      responses:
        <<: *reading
        "200":
          description: The samples, oldest first. They are unevenly spaced, and there are none while HTCondor is silent.
          content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}

  /api/v1/drain/{name}:
    post:
      operationId: drain
      summary: Retire a worker, or all of an agent's and start no more there
      parameters: [$ref: "#/components/parameters/Name"]
      responses:
        <<: &changing
          <<: *reading
          "200": {$ref: "#/components/responses/Changed"}
          "403": {$ref: "#/components/responses/Refused"}
        "404": {$ref: "#/components/responses/Unknown"}
  /api/v1/undrain/{name}:
    post:
      operationId: undrain
      summary: Use an agent again
      parameters: [$ref: "#/components/parameters/Name"]
      responses:
        <<: *changing
        "404": {$ref: "#/components/responses/Unknown"}
  /api/v1/pause:
    post: {operationId: pause, summary: Start and retire no worker, responses: *changing}
  /api/v1/pause/scale-down:
    post: {operationId: pauseScaleDown, summary: Start workers and keep the idle ones, responses: *changing}
  /api/v1/resume:
    post: {operationId: resume, summary: End either pause, responses: *changing}
  /api/v1/stop:
    post: {operationId: stop, summary: End the workers after their jobs and then the elastic VMs, responses: *changing}
  /api/v1/start:
    post: {operationId: start, summary: Start jobs again after a stop, responses: *changing}
  /api/v1/update-nodes:
    post:
      operationId: updateNodes
      summary: Begin a round of system updates, or go on with one that has stopped
      responses:
        <<: *changing
        "404": {$ref: "#/components/responses/Unknown"}

  /health:
    get:
      operationId: health
      summary: Whether this scheduler leads or could
      security: []
      responses:
        "200":
          description: It reaches ZooKeeper, and its loop is not stuck.
          content: &health
            application/json:
              schema:
                type: object
                required: [healthy, error]
                properties: {healthy: {type: boolean}, error: {type: [string, "null"]}}
        "503": {description: It could not lead., content: *health}
  /leader:
    get:
      operationId: leader
      summary: Whether this scheduler leads
      security: []
      responses:
        "200":
          description: It leads.
          content: &leader
            application/json:
              schema:
                type: object
                required: [leading]
                properties: {name: {type: string}, leading: {type: boolean}}
        "503": {description: It does not., content: *leader}
  /join/{name}:
    get:
      operationId: join
      summary: The script that sets up a new elastic VM
      description: The balancers do not pass this on.
      security: [{}, {vmToken: []}]
      parameters: [$ref: "#/components/parameters/Name"]
      responses:
        "200": {description: The script., content: {text/plain: {schema: {type: string}}}}
        "404": {$ref: "#/components/responses/Unknown"}
        "503": {$ref: "#/components/responses/Unavailable"}
    post:
      operationId: reportSetup
      summary: An elastic VM says what keeps its set-up from ending
      description: An empty body says that nothing does any more. The balancers do not pass this on.
      security: [{}, {vmToken: []}]
      parameters: [$ref: "#/components/parameters/Name"]
      requestBody: {content: {text/plain: {schema: {type: string}}}}
      responses:
        "200": {description: The leader has heard it., content: {application/json: {schema: {type: object}}}}
        "404": {$ref: "#/components/responses/Unknown"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /join/{name}/built:
    post:
      operationId: reportBuilt
      summary: The builder of an image says that it has finished
      description: The body is its fault, or empty. The balancers do not pass this on.
      security: [{}, {vmToken: []}]
      parameters: [$ref: "#/components/parameters/Name"]
      requestBody: {content: {text/plain: {schema: {type: string}}}}
      responses:
        "200": {description: The leader has heard it., content: {application/json: {schema: {type: object}}}}
        "404": {$ref: "#/components/responses/Unknown"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /updates/{name}:
    post:
      operationId: reportNode
      summary: A standing node says how it is, and gets its order about system updates
      description: The balancers do not pass this on.
      security: [{}, {nodeToken: []}]
      parameters: [$ref: "#/components/parameters/Name"]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                fault: {type: string}
                order: {type: string}
                outcome: {enum: [done, more, failed, busy, blocked]}
                detail: {type: string}
      responses:
        "200": {description: "Its `turn` and its `order`.", content: {application/json: {schema: {type: object}}}}
        "400": {description: The body is no report., content: {application/json: {schema: {type: object}}}}
        "404": {$ref: "#/components/responses/Unknown"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /document:
    get:
      operationId: document
      summary: What every elastic VM's document holds now
      description: Any master answers. The balancers do not pass this on.
      security: [{}, {agentToken: []}]
      responses:
        "200": {description: The document., content: {application/json: {schema: {type: object}}}}
        "404": {$ref: "#/components/responses/Unknown"}
  /document/package:
    get:
      operationId: package
      summary: The code for an elastic VM, in a cluster that Terraform made
      description: Any master answers. The balancers do not pass this on.
      security: [{}, {agentToken: []}]
      responses:
        "200": {description: "A wheel's name, and then its bytes through xz and base64.", content: {text/plain: {schema: {type: string}}}}
        "404": {$ref: "#/components/responses/Unknown"}
  /metrics:
    get:
      operationId: metrics
      summary: The metrics, for Prometheus
      responses:
        "200": {description: A standby gives only its own., content: {text/plain: {schema: {type: string}}}}
        "401": {$ref: "#/components/responses/NoLogin"}
  /api/v1/openapi.json:
    get:
      operationId: openapi
      summary: This document
      responses:
        "200": {description: The document., content: {application/json: {schema: {type: object}}}}
        "401": {$ref: "#/components/responses/NoLogin"}
  /:
    get:
      operationId: dashboard
      summary: The dashboard
      responses:
        "200": &page {description: The page., content: &html {text/html: {schema: {type: string}}}}
        "302": &elsewhere {description: "Another scheduler leads, and has the page.", content: *html}
        "401":
          description: The login is wrong or missing. A browser gets the login page.
          content:
            <<: *html
            application/json: {schema: {type: object, required: [error], properties: {error: {type: string}}}}
    post:
      operationId: logIn
      summary: The login page's form
      security: []
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {type: object, properties: {username: {type: string}, password: {type: string}}}
      responses:
        "303": {description: "A cookie now stands for the login, for 7 days.", content: *html}
        "401": {description: The login is wrong., content: *html}
        "403": {$ref: "#/components/responses/Refused"}
  /logout:
    post:
      operationId: logOut
      summary: Make the browser forget its cookie
      security: []
      responses:
        "303": {description: On to the login page., content: *html}
        "403": {$ref: "#/components/responses/Refused"}
  /me:
    get:
      operationId: ownPage
      summary: The page that a personal link opens
      security: []
      responses: {"200": *page, "302": *elsewhere}
  /static/{filename}:
    get:
      operationId: static
      summary: The pages' scripts, style and icon
      description: Only the operator's own page and script need the login.
      security: [{}, {login: []}]
      parameters:
        - {name: filename, in: path, required: true, schema: {type: string, minLength: 1}, example: dashboard.css}
      responses:
        "200": {description: The file., content: {"*/*": {}}}
        "401": {$ref: "#/components/responses/NoLogin"}
        "404": {$ref: "#/components/responses/Unknown"}

components:
  securitySchemes:
    login:
      type: http
      scheme: basic
      description: marathon_username and marathon_password. With no password set, anyone may read and nobody change.
    link: {type: http, scheme: bearer, description: The token of a personal link.}
    agentToken: {type: apiKey, in: header, name: X-Auth-Token}
    nodeToken: {type: http, scheme: bearer, description: The secret that the standing nodes share.}
    vmToken: {type: http, scheme: bearer, description: The token in a VM's user data.}

  parameters:
    Name: {name: name, in: path, required: true, schema: {type: string, minLength: 1}, example: agent-1}

  responses:
    Changed:
      description: The change is stored, and outlives a failover.
      content:
        application/json:
          schema: {type: object, required: [message], properties: {message: {type: string}}}
    Malformed:
      description: A parameter is not valid.
      content: &error
        application/json:
          schema: {type: object, required: [error], properties: {error: {type: string}}}
    NoLogin: {description: The login is wrong or missing., content: *error}
    Refused: {description: "No password is set, or a page of another origin sent the request.", content: *error}
    Unknown: {description: Nothing has that name., content: *error}
    Unavailable: {description: "This scheduler does not lead, or got no answer in time. Try again.", content: *error}

  # `schemas` is generated from report/models.py.
