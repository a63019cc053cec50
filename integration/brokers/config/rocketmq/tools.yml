accessKey: {{.Admin.Name}}
secretKey: {{.Admin.Password}}
