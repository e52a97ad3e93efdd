# Generated from src/claimkeeper/rules/specs.py by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterhostnameclaims.claimkeeper.takoform.com
spec:
  group: claimkeeper.takoform.com
  scope: Cluster
  names:
    kind: ClusterHostnameClaim
    listKind: ClusterHostnameClaimList
    plural: clusterhostnameclaims
    singular: clusterhostnameclaim
    shortNames:
    - chclaim
    categories:
    - claimkeeper
  versions:
  - name: v1beta1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Hostnames
      type: string
      jsonPath: .spec.hostnames
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Conflicts
      type: integer
      jsonPath: .status.conflictingRoutes
    - name: Contact
      type: string
      jsonPath: .spec.contact
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: An administrator's word on who may use these hostnames. It belongs
          to no namespace, so only those in sharedWith and openTo may.
        properties:
          spec:
            description: The hostnames, and which namespaces may use them.
            required:
            - hostnames
            type: object
            x-kubernetes-validations:
            - message: openTo offers the names beneath a wildcard; add one to hostnames,
                or use sharedWith
              rule: '!has(self.openTo) || self.hostnames.exists(name, name.startsWith(''*''))'
            - message: paths are lent on exact hostnames; move the wildcards to a
                claim of their own
              rule: '!has(self.paths) || size(self.paths) == 0 || !self.hostnames.exists(name,
                name.startsWith(''*''))'
            properties:
              hostnames:
                description: In lower case and without a root dot. *.example.com covers
                  every name beneath example.com, at any depth, and not example.com
                  itself. * covers all. At most 64.
                items:
                  maxLength: 253
                  type: string
                  x-kubernetes-validations:
                  - message: write a name such as shop.example.com or *.example.com,
                      in lower-case ASCII and without a root dot, or "*" for all
                    rule: self.matches(r'^(\*|(\*\.)?[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*)$')
                maxItems: 64
                minItems: 1
                type: array
              sharedWith:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: Who may use these very names beside the holder, and take
                  unused names beneath the wildcards, first come, first served.
                properties:
                  namespaces:
                    description: Namespaces by name. At most 64.
                    items:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: write a namespace's name, such as shop
                        rule: self.matches(r'^([a-z0-9]([a-z0-9-]*[a-z0-9])?)$')
                    maxItems: 64
                    type: array
                  namespaceSelector:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: More namespaces, by their labels. {} selects every
                      namespace.
                    properties:
                      matchLabels:
                        description: Labels that the namespace must all have. At most
                          16.
                        nullable: true
                        x-kubernetes-validations:
                        - message: write a label key, such as team or example.com/team
                          rule: self.all(key, size(key) <= 317 && key.matches(r'^([a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$'))
                        additionalProperties:
                          maxLength: 63
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: write letters, digits and inner -_.
                            rule: self.matches(r'^(([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?)$')
                        maxProperties: 16
                        type: object
                      matchExpressions:
                        description: Requirements that its labels must all meet. At
                          most 16.
                        nullable: true
                        items:
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: give values with the operators In and NotIn,
                              and none with Exists and DoesNotExist
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                              && size(self.values) > 0)
                          properties:
                            key:
                              description: The label's key.
                              maxLength: 317
                              type: string
                              x-kubernetes-validations:
                              - message: write a label key, such as team or example.com/team
                                rule: self.matches(r'^(([a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)$')
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: For In and NotIn. At most 32.
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 32
                              type: array
                        maxItems: 16
                        type: array
              openTo:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: Who may take unused names beneath the wildcards, first
                  come, first served.
                properties:
                  namespaces:
                    description: Namespaces by name. At most 64.
                    items:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: write a namespace's name, such as shop
                        rule: self.matches(r'^([a-z0-9]([a-z0-9-]*[a-z0-9])?)$')
                    maxItems: 64
                    type: array
                  namespaceSelector:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: More namespaces, by their labels. {} selects every
                      namespace.
                    properties:
                      matchLabels:
                        description: Labels that the namespace must all have. At most
                          16.
                        nullable: true
                        x-kubernetes-validations:
                        - message: write a label key, such as team or example.com/team
                          rule: self.all(key, size(key) <= 317 && key.matches(r'^([a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$'))
                        additionalProperties:
                          maxLength: 63
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: write letters, digits and inner -_.
                            rule: self.matches(r'^(([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?)$')
                        maxProperties: 16
                        type: object
                      matchExpressions:
                        description: Requirements that its labels must all meet. At
                          most 16.
                        nullable: true
                        items:
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: give values with the operators In and NotIn,
                              and none with Exists and DoesNotExist
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                              && size(self.values) > 0)
                          properties:
                            key:
                              description: The label's key.
                              maxLength: 317
                              type: string
                              x-kubernetes-validations:
                              - message: write a label key, such as team or example.com/team
                                rule: self.matches(r'^(([a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)$')
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: For In and NotIn. At most 32.
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 32
                              type: array
                        maxItems: 16
                        type: array
                  ownNameOnly:
                    description: Offer each namespace only NAMESPACE.zone, and the
                      names beneath that.
                    nullable: true
                    type: boolean
              paths:
                description: Paths of these hostnames to lend. A borrower's route
                  gets no other request. At most 64.
                x-kubernetes-validations:
                - message: one prefix begins another, in some letter case; remove
                    the longer, or end both with /
                  rule: self.all(a, self.exists_one(b, b.prefix.lowerAscii().startsWith(a.prefix.lowerAscii())))
                items:
                  required:
                  - prefix
                  - sharedWith
                  type: object
                  properties:
                    prefix:
                      description: 'Lends every path that begins with this text: /pay
                        lends /payroll too.'
                      maxLength: 128
                      type: string
                      x-kubernetes-validations:
                      - message: write a path such as /orders, of letters, digits
                          and - . _ ~ /, with no // and no segment that begins with
                          a dot
                        rule: self.matches(r'^((/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)+/?)$')
                    sharedWith:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      description: Who may route those paths.
                      properties:
                        namespaces:
                          description: Namespaces by name. At most 64.
                          items:
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: write a namespace's name, such as shop
                              rule: self.matches(r'^([a-z0-9]([a-z0-9-]*[a-z0-9])?)$')
                          maxItems: 64
                          type: array
                        namespaceSelector:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          description: More namespaces, by their labels. {} selects
                            every namespace.
                          properties:
                            matchLabels:
                              description: Labels that the namespace must all have.
                                At most 16.
                              nullable: true
                              x-kubernetes-validations:
                              - message: write a label key, such as team or example.com/team
                                rule: self.all(key, size(key) <= 317 && key.matches(r'^([a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$'))
                              additionalProperties:
                                maxLength: 63
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: write letters, digits and inner -_.
                                  rule: self.matches(r'^(([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?)$')
                              maxProperties: 16
                              type: object
                            matchExpressions:
                              description: Requirements that its labels must all meet.
                                At most 16.
                              nullable: true
                              items:
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - message: give values with the operators In and NotIn,
                                    and none with Exists and DoesNotExist
                                  rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                                    && size(self.values) > 0)
                                properties:
                                  key:
                                    description: The label's key.
                                    maxLength: 317
                                    type: string
                                    x-kubernetes-validations:
                                    - message: write a label key, such as team or
                                        example.com/team
                                      rule: self.matches(r'^(([a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)$')
                                  operator:
                                    description: How the label relates to the values.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: For In and NotIn. At most 32.
                                    items:
                                      maxLength: 63
                                      pattern: ^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$
                                      type: string
                                    maxItems: 32
                                    type: array
                              maxItems: 16
                              type: array
                maxItems: 64
                type: array
              contact:
                description: Whom to ask. Shown to whoever is refused.
                maxLength: 256
                type: string
          status:
            type: object
            description: Written by claimkeeper.
            default: {}
            properties:
              observedGeneration:
                type: integer
                description: The generation last judged, or -1.
                format: int64
                default: -1
              conditions:
                type: array
                description: The verdict on the stored object, by the kstatus conventions.
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      type: string
                      description: Ready, or Stalled while the object breaks a rule.
                    status:
                      type: string
                      description: True or False.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      type: string
                      description: Whether every name is in force, or why one is not.
                    message:
                      type: string
                      description: The cause and the remedy.
                    observedGeneration:
                      type: integer
                      description: The generation that was judged.
                      format: int64
                    lastTransitionTime:
                      type: string
                      description: When status last changed.
                      format: date-time
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              conflictingRoutes:
                type: integer
                description: How many stored routes conflict with the claim.
        required:
        - spec
    subresources:
      status: {}
